#!/usr/bin/env bash
# A background model. See README.md, or --help.
# shellcheck source-path=SCRIPTDIR
. "$(dirname -- "$0")/path.sh" || exit
. "$SMP_ROOT/recipes/utils/options.sh"
read_options speakers speechocean125 --background none --systems smp_malcomx "$@"
. "$SMP_ROOT/recipes/utils/stages.sh"
