#!/usr/bin/env bash
# LibriSpeech speakers, in another chapter and in that of the enrolment. See README.md, or --help.
# shellcheck source-path=SCRIPTDIR
. "$(dirname -- "$0")/path.sh" || exit
. "$SMP_ROOT/recipes/utils/options.sh"
make_corpus() { python3 "$SMP_ROOT/recipes/librispeech/speakers/divide.py" "$@"; }
read_options speakers librispeech_sessions "$@"
. "$SMP_ROOT/recipes/utils/stages.sh"

if [ -d "$data_folder/same" ] && begin_stage 6 "score the enrolment chapter, into $exp/same"; then
  # The systems of this run are those in its results.
  sed -n 's/^ *"system": "\(.*\)",$/\1/p' "$exp/results.json" | sort -u | while read -r system; do
    flags=()
    [ "$stage" -gt 3 ] || flags+=(--allow_code) # this very run has trained the model
    [ "$overwrite" = false ] || flags+=(--overwrite)
    logged same smp score "$exp/models/$system" "$data_folder/same" "$exp/same/$system" \
      ${flags[@]+"${flags[@]}"}
  done
fi
