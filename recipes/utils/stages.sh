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

Stages: 0 fetch, 1 check and write data/, 2 train and test into exp/, 3 print the results.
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
      --protocol | --allow-pipes | --labels | --tier | --speaker-pattern) ;;
      *) options+=("$1") && shift && continue ;;
    esac
    if [ "$name" != "$1" ]; then
      value=${1#*=}
    elif [ $# -gt 1 ] && [ "${2#--}" = "$2" ]; then
      value=$2 && shift
    elif [ "${name//_/-}" = --allow-pipes ]; then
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
      *) name=${name#--} && reading+=("--${name//-/_}=$value") ;;
    esac
  done
  [[ $stage =~ ^[0-3]$ && $stop_stage =~ ^[0-9]+$ && $stage -le $stop_stage ]] ||
    die "--stage is $stage and --stop-stage is $stop_stage. Give stages from 0 to 3, in order."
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

# Rewrites data/ each time, but only a data/ that a recipe made.
prepare() {
  local data=$work/data kind=$task
  [ "$task" != anomalies ] || kind=recordings
  mkdir -p "$data"
  if [ ! -e "$data/.recipe" ] && [ -n "$(ls "$data")" ]; then
    die "$data holds files that no recipe wrote. Choose another --work-dir."
  fi
  case $(cd "$data_folder" && pwd -P)/ in
    "$(cd "$data" && pwd -P)"/*) die "$data holds the corpus. Choose another --work-dir." ;;
  esac
  touch "$data/.recipe"
  rm -rf "$data/train" "$data/test" "$data/valid" "$data"/fold[0-9]*
  smp prepare "$kind" "$data_folder" "$data" "${reading[@]}"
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
  local summary launch=smp
  [ "$nj" -eq 1 ] || launch=in_parallel
  rm -f "$exp/arguments.txt"
  summary=$("$launch" "${arguments[@]}" --output_folder "$exp")
  printf '%s\n' "$summary" | sed -n '/^# /,$p' >"$exp/results.md"
  printf '%s\n' "${arguments[@]}" >"$exp/arguments.txt"
}

require_current_results() {
  local word record=$exp/arguments.txt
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
  local task=$1 default_corpus=$2 stage=0 stop_stage=3 nj=1 data_folder='' exp='' work arguments
  local options=() reading=(--allow_pipes=false) # `reading` goes to `prepare` too
  work=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
  shift 2
  parse_options "$@"
  exp=${exp:-$work/exp}
  python3 -c 'import smp_speechbrain' 2>/dev/null ||
    die "python3 lacks smp_speechbrain. Run tools/setup.sh, or activate its environment."

  if [ -z "$data_folder" ]; then
    data_folder=$work/downloads/$default_corpus
    if begin_stage 0 "fetch $default_corpus"; then fetch; fi
  fi
  [ -d "$data_folder" ] || die "$data_folder is not a folder. Check --data-folder, or run stage 0."
  arguments=("$task" --data_folder "$data_folder" "${reading[@]}" ${options[@]+"${options[@]}"})

  if begin_stage 1 "check the corpus, and write data directories"; then prepare; fi
  if begin_stage 2 "train and test"; then experiment; fi
  if begin_stage 3 results; then
    if [ "$stage" -eq 3 ]; then require_current_results; fi
    cat "$exp/results.md"
  fi
}
