# shellcheck shell=bash
# The stages of every recipe. A run.sh calls: run_recipe TASK CORPUS [OPTION...]
# CORPUS is a name that `download` knows, or "synthetic". A later option overrides an earlier one.
set -euo pipefail

usage() {
  cat <<END
Usage: $0 [OPTION...]

  --data-folder D    the corpus (default: $default_corpus, put in downloads/)
  --stage N          the first stage (default 0)
  --stop-stage N     the last stage (default 3)
  --nj N             processes; above 1 they run under torchrun (default 1, with all threads)
  --work-dir DIR     holds downloads/, data/ and exp/ (default: the recipe's folder)
  --output-folder D  replaces exp/
  --overwrite        replace edited tables in data/, and changed files in exp/

Stages: 0 fetch, 1 check and write data/, 2 train and test into exp/, 3 print the results.
Once you have edited data/, stage 1 keeps it and stage 2 trains on it.
Other options go to the experiment: see smp-speechbrain $task --help
END
}

die() {
  printf 'run.sh: %s\n' "$1" >&2
  exit 1
}

smp() { python3 -m smp_speechbrain "$@"; }

absolute() {
  case $1 in
    /*) printf %s "$1" ;;
    *) printf %s "$PWD/$1" ;;
  esac
}

parse_options() {
  local name value
  while [ $# -gt 0 ]; do
    name=${1%%=*}
    case ${name//_/-} in
      -h | --help) usage && exit ;;
      --stage | --stop-stage | --nj | --data-folder | --work-dir | --output-folder) ;;
      --protocol | --allow-pipes | --labels | --tier | --speaker-pattern | --trials) ;;
      --overwrite) ;;
      *) options+=("$1") && shift && continue ;;
    esac
    if [ "$name" != "$1" ]; then
      value=${1#*=}
    elif [ $# -gt 1 ] && [ "${2#--}" = "$2" ]; then
      value=$2 && shift
    elif [ "${name//_/-}" = --allow-pipes ] || [ "$name" = --overwrite ]; then
      value=true
    else
      value=
    fi
    shift
    [ -n "$value" ] || die "$name needs a value."
    case ${name//_/-} in
      --stage) stage=$value ;;
      --stop-stage) stop_stage=$value ;;
      --nj) nj=$value ;;
      --data-folder) data_folder=$(absolute "$value") ;;
      --work-dir) work=$(absolute "$value") ;;
      --output-folder) exp=$(absolute "$value") ;;
      --overwrite) overwrite=$value ;;
      --allow-pipes) reading_data+=("--allow_pipes=$value") ;;
      --trials) reading_data+=("--trials=$value") ;;
      *) name=${name#--} && reading+=("--${name//-/_}=$value") ;;
    esac
  done
  [[ $stage =~ ^[0-3]$ && $stop_stage =~ ^[0-9]+$ && $stage -le $stop_stage ]] ||
    die "--stage is $stage and --stop-stage is $stop_stage. Give stages from 0 to 3, in order."
  [[ $overwrite =~ ^(true|false)$ ]] || die "--overwrite is $overwrite. Give true or false."
  [[ $nj =~ ^[1-9][0-9]*$ ]] || die "--nj is $nj. Give a whole number above 0."
}

begin_stage() {
  [ "$stage" -le "$1" ] && [ "$1" -le "$stop_stage" ] && printf 'Stage %s: %s\n' "$1" "$2" >&2
}

fetch() {
  if [ "$default_corpus" = synthetic ]; then
    smp synthesise "$work/downloads/synthetic"
  else
    smp download "$default_corpus" "$work/downloads"
  fi
}

is_inside() {
  [ -d "$2" ] || return 1
  case $(cd "$1" && pwd -P)/ in
    "$(cd "$2" && pwd -P)"/*) ;;
    *) return 1 ;;
  esac
}

# What data/ is prepared from.
request() { printf '%s\n' "$data_folder" ${reading[@]+"${reading[@]}"}; }

# Succeeds if the user has edited the data/ that this same request gave, so that it is to be used.
uses_edits() {
  local edits
  [ -s "$data/.recipe" ] || return 1
  if [ "$overwrite" = true ] && [ "$stage" -le 1 ]; then return 1; fi
  edits=$(smp edits "$data") || exit
  [ -n "$edits" ] || return 1
  request | cmp -s - "$data/.recipe" ||
    die "${edits%%$'\n'*} was edited, but data/ came from another corpus or other options. Give \
--data-folder $data to train on it, or --overwrite to replace it."
  printf 'Using %s as you edited it:\n%s\n' "$data" "$edits" >&2
}

prepare() {
  local kind=$task replacing=()
  [ "$task" != anomalies ] || kind=recordings
  [ "$overwrite" = false ] || replacing=(--overwrite)
  smp prepare "$kind" "$data_folder" "$data" "${reading_data[@]}" ${reading[@]+"${reading[@]}"} \
    ${replacing[@]+"${replacing[@]}"} || {
    [ -z "$(smp edits "$data")" ] || die "To train on data/ as it is, give --data-folder $data"
    exit 1
  }
  request >"$data/.recipe"
}

in_parallel() {
  local threads=$(($(getconf _NPROCESSORS_ONLN) / nj)) loopback=lo dollar='$'
  [ "$(uname)" = Linux ] || loopback=lo0
  # torchrun expands templates in its arguments, where $$ stands for $.
  OMP_NUM_THREADS=${OMP_NUM_THREADS:-$((threads > 0 ? threads : 1))} GLOO_SOCKET_IFNAME=$loopback \
    python3 -m torch.distributed.run --nnodes 1 --nproc-per-node "$nj" --rdzv-backend c10d \
    --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 \
    -m smp_speechbrain "${@//"$dollar"/$dollar$dollar}"
}

# The experiment itself reuses only what these options and data would give again.
experiment() {
  local launch=smp
  [ "$nj" -eq 1 ] || launch=in_parallel
  rm -f "$record"
  "$launch" "${arguments[@]}" "--overwrite=$overwrite" --output_folder "$exp" >/dev/null
  printf '%s\n' "${arguments[@]}" >"$record"
}

require_current_results() {
  local word
  [ -f "$record" ] || die "$exp has no finished run. Run with --stage 2."
  printf '%s\n' "${arguments[@]}" | cmp -s - "$record" ||
    die "$exp was made with other options, listed in $record. Give those, or run with --stage 2."
  for word in "${arguments[@]:1}"; do
    word=$(absolute "${word#--*=}")
    if [ "$word" != "$PWD/" ] && [ -e "$word" ] &&
      [ -n "$(find -L "$word" -cnewer "$record" | head -n 1)" ]; then
      die "$word has changed since the run. Run with --stage 2."
    fi
  done
}

run_recipe() {
  local task=$1 default_corpus=$2 stage=0 stop_stage=3 nj=1 data_folder='' exp='' overwrite=false
  local work data record arguments options=() keep_data=false
  # These go to `prepare` too. `reading` is for the corpus, `reading_data` also for data/.
  local reading=() reading_data=(--allow_pipes=false)
  work=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
  shift 2
  parse_options "$@"
  exp=${exp:-$work/exp} data=$work/data
  record=$exp/.arguments
  python3 -c 'import smp_speechbrain' 2>/dev/null ||
    die "python3 lacks smp_speechbrain. Run tools/setup.sh, or activate its environment."

  if [ -z "$data_folder" ]; then
    data_folder=$work/downloads/$default_corpus
    if begin_stage 0 "fetch $default_corpus"; then fetch; fi
  fi
  [ -d "$data_folder" ] || die "$data_folder is not a folder. Check --data-folder, or run stage 0."
  if is_inside "$data_folder" "$data"; then
    keep_data=true
  elif uses_edits; then
    keep_data=true data_folder=$data reading=()
  fi
  arguments=("$task" --data_folder "$data_folder" "${reading_data[@]}")
  arguments+=(${reading[@]+"${reading[@]}"} ${options[@]+"${options[@]}"})

  if ! $keep_data && begin_stage 1 "check the corpus, and write data directories"; then prepare; fi
  if begin_stage 2 "train and test"; then experiment; fi
  if begin_stage 3 results; then
    if [ "$stage" -eq 3 ]; then require_current_results; fi
    cat "$exp/results.md"
  fi
}
