#!/bin/sh
# The last step of a CI job: ends the clear leaks whose working folder is under DIR.
# The job still runs at this point, so --job-over has to say that nothing will need its servers again.
# Usage: ci-last-step.sh [DIR]
pt clean --yes --cwd "${1:-$PWD}" --min-age 0 --job-over || echo "pt clean exited $?; the job's result stands." >&2
