#!/usr/bin/env bash
# Sets up, then runs the tests. Arguments go to pytest; `-n 0` runs them in one process.
set -euo pipefail
CDPATH='' cd -- "$(dirname -- "$0")/.."

tools/setup.sh test
# A file stays on one worker, so its fixtures are built once.
export OMP_NUM_THREADS=1
exec .venv/bin/python -m pytest -n 2 --dist loadfile "$@"
