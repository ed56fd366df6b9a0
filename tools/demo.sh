#!/usr/bin/env bash
# Sets up, then runs the demo into results/demo. Arguments go to `smp-speechbrain demo`.
set -euo pipefail
CDPATH='' cd -- "$(dirname -- "$0")/.."

tools/setup.sh
exec .venv/bin/smp-speechbrain demo --output_folder results/demo "$@"
