#!/usr/bin/env bash
# TIMIT vowels. See README.md, or --help.
# shellcheck source-path=SCRIPTDIR
. "$(dirname -- "$0")/path.sh" || exit
. "$SMP_ROOT/recipes/utils/options.sh"
read_options vowels timit_sample "$@"
. "$SMP_ROOT/recipes/utils/stages.sh"
