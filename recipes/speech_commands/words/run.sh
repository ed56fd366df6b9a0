#!/usr/bin/env bash
# Speech Commands words. See README.md, or --help.
# shellcheck source-path=SCRIPTDIR
. "$(dirname -- "$0")/path.sh" || exit
. "$SMP_ROOT/recipes/utils/options.sh"
read_options words "" "$@"
. "$SMP_ROOT/recipes/utils/stages.sh"
