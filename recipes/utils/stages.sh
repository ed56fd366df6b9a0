# shellcheck shell=bash disable=SC2154
# The stages of every recipe, in order. Each is one command, which reads what the last one wrote.
# options.sh has set the variables, and defines `experiment`:
#   smp-speechbrain TASK --stage NAME --data_folder data --output_folder exp [OPTION...]

if needs_download && begin_stage 0 "fetch $default_corpus"; then
  if [ "$default_corpus" = synthetic ]; then
    logged fetch smp synthesise "$work/downloads/synthetic"
  elif builds_corpus; then
    [ -n "$source_folder" ] || [ -d "$data_folder" ] ||
      die "Give --source, a LibriSpeech subset. README.md says where to get it."
    [ -z "$source_folder" ] || logged fetch make_corpus "$source_folder" "$data_folder"
  else
    logged fetch smp download "$default_corpus" "$work/downloads"
  fi
fi

if needs_preparing; then
  announce 1 "check the corpus, and write the data directories in $data"
  prepare
fi

if begin_stage 2 "extract features"; then
  experiment features
fi

if [ "$task" = speakers ]; then
  if begin_stage 3 "train the background models, into $exp/background"; then
    experiment background
  fi
  if begin_stage 4 "enrol the speakers, into $exp/models"; then
    experiment enrol
  fi
elif begin_stage 3 "train the models, into $exp/models"; then
  experiment train
fi

if begin_stage 5 "score the test data, into $exp/scores"; then
  experiment score
fi

if begin_stage 6 "report"; then
  experiment report
fi
