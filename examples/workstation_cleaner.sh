#!/usr/bin/env bash
# Ends clear leaks on a workstation, but only while memory is short. Needs jq. Run it hourly:
#
#   0 * * * * PATH=$HOME/.local/bin:$PATH /path/to/workstation_cleaner.sh
#
# Exits 0 when it has done what it was allowed to do, and with pt's code when something failed.
set -euo pipefail

min_free_percent=${MIN_FREE_PERCENT:-15}
min_age=${MIN_AGE:-1h}
max_kills=${MAX_KILLS:-10}

if ! [[ $min_free_percent =~ ^[0-9]{1,3}$ ]]; then
    echo "MIN_FREE_PERCENT must be a whole number, such as 15." >&2
    exit 10
fi
free_percent=$(awk '/^MemTotal:/ {total = $2} /^MemAvailable:/ {free = $2} END {print int(100 * free / total)}' /proc/meminfo)
if [ "$free_percent" -ge "$min_free_percent" ]; then
    echo "Memory is $free_percent% free; nothing to do."
    exit 0
fi

# Exit 1 (found some) and 2 (acted) are successes. --exit-zero keeps them from tripping `set -e`.
plan=$(pt agent plan --min-age "$min_age" --only kill --exit-zero)
if [ "$(jq .summary.kill_recommended <<<"$plan")" -eq 0 ]; then
    echo "Memory is $free_percent% free, but no process is a clear leak."
    exit 0
fi
session=$(jq -r .session_id <<<"$plan")

status=0
applied=$(pt agent apply --session "$session" --recommended --yes --max-kills "$max_kills" --exit-zero) || status=$?
case $status in
    0) ;;
    3 | 4)
        # The other targets may have been ended all the same, so go on to verify. Never retry with looser limits.
        jq -r '.results[] | select(.error) |
            "\(if .gate then "Refused by \(.gate)" else "Failed" end): PID \(.target.pid): \(.error.message)"' <<<"$applied"
        ;;
    6)
        echo "Interrupted. Finish with: pt agent apply --session $session --resume" >&2
        exit 6
        ;;
    14)
        echo "Another apply is running; leaving it to the next hour."
        exit 0
        ;;
    *) exit "$status" ;;
esac

verify_status=0
verified=$(pt agent verify --session "$session") || verify_status=$?
jq -r '.action_outcomes[]? | "PID \(.target.pid): \(.outcome)"' <<<"$verified"
jq -r '.resource_summary // empty | "Freed \(.memory_freed_mb) MB."' <<<"$verified"
exit $((status == 3 ? 3 : verify_status))
