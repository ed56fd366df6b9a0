#!/usr/bin/env bash
# LibriSpeech vowels, at the size of TIMIT. See README.md, or --help.
# shellcheck source-path=SCRIPTDIR
. "$(dirname -- "$0")/path.sh" || exit
. "$SMP_ROOT/recipes/utils/options.sh"
make_corpus() { python3 "$SMP_ROOT/recipes/librispeech/vowels/align.py" "$@"; }
read_options vowels librispeech_aligned "$@"
. "$SMP_ROOT/recipes/utils/stages.sh"
