#!/usr/bin/env bash
# Posts what a CI job left behind to a chat webhook. It kills nothing. Needs jq and curl.
#
#   WEBHOOK_URL=https://chat.example.com/hooks/ci ./ci_monitor.sh [SELECTION FLAGS]
#
# Run it as a job's last step, for example with: --cwd "$PWD" --min-age 0
set -euo pipefail

: "${WEBHOOK_URL:?Set WEBHOOK_URL to where the summary should go.}"

status=0
plan=$(pt agent plan --include-prose "$@") || status=$?
case $status in
    0)
        echo "Nothing was left behind."
        exit 0
        ;;
    1) ;;
    *) exit "$status" ;;
esac
session=$(jq -r .session_id <<<"$plan")

# A dry run makes the real safety checks and sends no signal. Exit 4 means that one refused, which is worth posting too.
status=0
preview=$(pt agent apply --session "$session" --recommended --dry-run) || status=$?
case $status in
    0 | 1 | 4) ;;
    *) exit "$status" ;;
esac
refusals=$(jq '[.results[] | select(.gate) | {pid: .target.pid, gate, message: .error.message}]' <<<"$preview")

# jq builds the message, so that no text from a process can change its shape.
jq --argjson refusals "$refusals" '{
    text: (.prose_summary.executive +
        if $refusals == [] then "" else " A clean-up would be refused for \($refusals | length) of them." end),
    host: .host_id,
    session_id,
    refusals: $refusals
}' <<<"$plan" |
    curl --silent --show-error --fail --max-time 20 --output /dev/null \
        --header 'Content-Type: application/json' --data-binary @- --url "$WEBHOOK_URL"
echo "Posted the summary of $session."
