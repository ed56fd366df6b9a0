#!/usr/bin/env bash
# Rebuilds the shipped speaker background. See README.md, or --help.
# shellcheck source-path=SCRIPTDIR
. "$(dirname -- "$0")/path.sh" || exit
exec python3 "$(dirname -- "$0")/build.py" "$@"
