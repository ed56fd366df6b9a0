#!/usr/bin/env bash
# TIMIT speakers. See README.md, or --help.
# shellcheck source-path=SCRIPTDIR
. "$(dirname -- "$0")/path.sh" || exit
. "$SMP_ROOT/recipes/utils/options.sh"
read_options speakers timit_sample --background none \
  --systems mfcc_gmm,mfcc_malcomx_paper,mfcc_ubm,smp_ubm,mfcc_malcomx,smp_malcomx "$@"
. "$SMP_ROOT/recipes/utils/stages.sh"
