#!/usr/bin/env bash
# FSDD words. See README.md, or --help.
# shellcheck source-path=SCRIPTDIR
. "$(dirname -- "$0")/path.sh" || exit
. "$SMP_ROOT/recipes/utils/options.sh"
read_options words fsdd "$@"
. "$SMP_ROOT/recipes/utils/stages.sh"
