#!/usr/bin/env bash
# Speakers in Kaldi data directories. See README.md, or --help.
# shellcheck source-path=SCRIPTDIR
. "$(dirname -- "$0")/path.sh" || exit
. "$SMP_ROOT/recipes/utils/options.sh"
read_options speakers synthetic "$@"
. "$SMP_ROOT/recipes/utils/stages.sh"
