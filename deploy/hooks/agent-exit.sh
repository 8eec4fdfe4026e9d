#!/bin/sh
# A coding agent's exit hook: once the agent has ended, ends the clear leaks whose working folder is under DIR.
# Usage: agent-exit.sh AGENT_PID [DIR]
set -eu
agent_pid=${1:?give the PID of the agent}
folder=$(realpath -m -- "${2:-$PWD}")
logs=${XDG_STATE_HOME:-$HOME/.local/state}
mkdir -p "$logs"

# The agent waits for this hook and for its output, and pt waits for the agent, so pt must be detached from both.
cd /
setsid --fork pt clean --yes --cwd "$folder" --min-age 0 --after "$agent_pid" --timeout 10m \
    </dev/null >"$logs/pt-exit-hook.log" 2>&1
