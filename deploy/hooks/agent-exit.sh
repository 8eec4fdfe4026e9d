#!/bin/sh
# The exit hook for an agent that `pt setup` does not know. Once the agent has ended, it ends the clear leaks that the
# agent started, and those whose working folder is under DIR unless they bear another agent's PID.
# Usage: agent-exit.sh AGENT_PID [DIR]
exec pt hook --pid "${1:?give the PID of the agent}" --cwd "${2:-$PWD}"
