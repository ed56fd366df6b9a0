# shellcheck shell=bash
# Options and helpers for stages.sh. A run.sh calls: read_options TASK CORPUS [OPTION...]
# CORPUS is a name that `download` knows, "synthetic", or "" if the user has to bring it. A recipe
# that builds its CORPUS from --source defines: make_corpus SOURCE FOLDER
# A later option overrides an earlier one.
set -euo pipefail

builds_corpus() { declare -F make_corpus >/dev/null; }

usage() {
  local default=${default_corpus:+ (default: $default_corpus, put in downloads/)}
  ! builds_corpus || default+=$'\n  --source D         the LibriSpeech subset that stage 0 makes it from'
  cat <<END
Usage: $0 [OPTION...]

  --data-folder D    the corpus$default
  --stage N          the first stage (default 0)
  --stop-stage N     the last stage (default 6)
  --nj N             processes; above 1 they run under torchrun (default 1, with all threads)
  --work-dir DIR     holds downloads/, data/ and exp/ (default: the recipe's folder)
  --output-folder D  replaces exp/
  --overwrite        replace edited tables in data/, and changed files in exp/

Stages: 0 fetch, 1 prepare data/, 2 features, 3 train (for speakers, the background model),
4 enrol (speakers only), 5 score, 6 report. Their logs are in exp/log/.
Stages from 2 on read only data/. Once you have edited it, stage 1 keeps it.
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
      --test-set | --data-root | --overwrite | --source) ;;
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
      --source) source_folder=$(absolute "$value") ;;
      --work-dir) work=$(absolute "$value") ;;
      --output-folder) exp=$(absolute "$value") ;;
      --overwrite) overwrite=$value ;;
      --allow-pipes) reading_data+=("--allow_pipes=$value") ;;
      --trials) reading_data+=("--trials=$value") ;;
      *) name=${name#--} && reading+=("--${name//-/_}=$value") ;;
    esac
  done
  [[ $stage =~ ^[0-6]$ && $stop_stage =~ ^[0-9]+$ && $stage -le $stop_stage ]] ||
    die "--stage is $stage and --stop-stage is $stop_stage. Give stages from 0 to 6, in order."
  [[ $overwrite =~ ^(true|false)$ ]] || die "--overwrite is $overwrite. Give true or false."
  [[ $nj =~ ^[1-9][0-9]*$ ]] || die "--nj is $nj. Give a whole number above 0."
}

announce() { printf 'Stage %s: %s\n' "$1" "$2" >&2; }

begin_stage() { [ "$stage" -le "$1" ] && [ "$1" -le "$stop_stage" ] && announce "$@"; }

# Runs a command with its output on standard error, and in exp/log/NAME.log too.
logged() {
  mkdir -p "$exp/log"
  "${@:2}" 2>&1 | tee -a "$exp/log/$1.log" >&2
}

needs_download() { ! $corpus_given; }

is_inside() {
  [ -d "$1" ] && [ -d "$2" ] || return 1
  case $(cd "$1" && pwd -P)/ in
    "$(cd "$2" && pwd -P)"/*) ;;
    *) return 1 ;;
  esac
}

# What data/ is prepared from.
request() { printf '%s\n' "$data_folder" ${reading[@]+"${reading[@]}"}; }

# The tables in data/ that the user has changed. Release 0.2.0 kept no receipts, only the time.
edited_tables() {
  if [ -s "$data/.recipe" ]; then
    smp edits "$data"
  elif [ -e "$data/.recipe" ] && [ -e "$exp/arguments.txt" ]; then
    find "$data" -mindepth 2 -type f -newer "$exp/arguments.txt" \
      \( -name wav.scp -o -name segments -o -name utt2spk -o -name text \)
  fi
}

# Stage 1 runs when it is asked for, or when a later stage is given a corpus that data/ is not from.
# It never replaces a data/ that the user has edited.
needs_preparing() {
  local edits is_current=false
  [ "$stop_stage" -ge 1 ] || return 1
  if is_inside "$data_folder" "$data"; then
    data=$data_folder
    return 1
  fi
  if request | cmp -s - "$data/.recipe"; then is_current=true; fi
  if [ "$stage" -gt 1 ] && [ -d "$data" ]; then
    if $is_current || { ! $corpus_given && [ ${#reading[@]} -eq 0 ]; }; then return 1; fi
  fi
  [ "$overwrite" = false ] || return 0
  edits=$(edited_tables) || exit
  [ -n "$edits" ] || return 0
  $is_current || [ ! -s "$data/.recipe" ] ||
    die "${edits%%$'\n'*} was edited, but data/ came from another corpus or other options. Give \
--data-folder $data to train on it, or --overwrite to replace it."
  printf 'Keeping %s as you edited it:\n%s\n' "$data" "$edits" >&2
  return 1
}

prepare() {
  local kind=$task replacing=()
  [ "$task" != anomalies ] || kind=recordings
  [ "$overwrite" = false ] || replacing=(--overwrite)
  [ -d "$data_folder" ] || [ -f "$data_folder" ] ||
    die "$data_folder is not a folder. Check --data-folder${default_corpus:+, or run stage 0}."
  logged prepare smp prepare "$kind" "$data_folder" "$data" "${reading_data[@]}" \
    ${reading[@]+"${reading[@]}"} ${replacing[@]+"${replacing[@]}"} || {
    [ -z "$(smp edits "$data")" ] || die "To train on data/ as it is, give --data-folder $data. \
To write it again from the corpus, give --overwrite."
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

# Runs one stage of the task, which keeps its own log.
experiment() {
  local launch=smp own=()
  [ "$nj" -eq 1 ] || [ "$1" = report ] || launch=in_parallel
  # Models that this very run has trained hold no code but that of the user's own YAML.
  case $1 in enrol | score) [ "$stage" -gt 3 ] || own=(--allow_code=true) ;; esac
  "$launch" "$task" --stage "$1" --data_folder "$data" "${reading_data[@]}" \
    ${options[@]+"${options[@]}"} ${own[@]+"${own[@]}"} "--overwrite=$overwrite" --output_folder "$exp"
}

read_options() {
  task=$1 default_corpus=$2 stage=0 stop_stage=6 nj=1 data_folder='' exp='' overwrite=false
  source_folder=''
  # `reading` says how to read the corpus. `reading_data` applies to data/ too.
  options=() reading=() reading_data=(--allow_pipes=false) corpus_given=true
  work=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
  shift 2
  parse_options "$@"
  exp=${exp:-$work/exp} data=$work/data
  [ -n "$data_folder$default_corpus" ] || die "Give --data-folder. README.md says where to get it."
  [ -z "$source_folder" ] || { builds_corpus && [ -z "$data_folder" ]; } ||
    die "--source is for recipes that build their corpus, in place of --data-folder."
  [ -n "$data_folder" ] || corpus_given=false data_folder=$work/downloads/$default_corpus
  python3 -c 'import smp_speechbrain' 2>/dev/null ||
    die "python3 lacks smp_speechbrain. Run tools/setup.sh, or activate its environment."
}
