#!/bin/sh
# The last step of a CI job: ends the clear leaks that work under DIR.
# Usage: ci-last-step.sh [DIR]
pt clean --yes --cwd "${1:-$PWD}" --min-age 0 || echo "pt clean exited $?; the job's result stands." >&2
