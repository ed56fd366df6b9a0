#!/usr/bin/env bash
# speechocean125 anomalies. See README.md, or --help.
# shellcheck source-path=SCRIPTDIR
. "$(dirname -- "$0")/path.sh" || exit
. "$SMP_ROOT/recipes/utils/options.sh"
read_options anomalies speechocean125 "$@"
. "$SMP_ROOT/recipes/utils/stages.sh"
