#!/usr/bin/env bash
# Installs the package into a new venv outside the checkout, and uses it there.
# Usage: tools/check_install.sh [--git] [--fresh] [options of `demo`]
#   --git    install the last commit from a git+file URL, instead of a wheel built from the sdist
#   --fresh  install the dependencies too (about 6 GB), instead of borrowing those of .venv
set -euo pipefail
CDPATH='' cd -- "$(dirname -- "$0")/.."
root=$PWD

from_git=false fresh=false
while [ $# -gt 0 ]; do
  case $1 in
    --git) from_git=true ;;
    --fresh) fresh=true ;;
    *) break ;;
  esac
  shift
done

tools/setup.sh test
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1
outer=$root/.venv/bin/python

site_packages() { "$1" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

if $fresh; then
  "$outer" -m venv venv
else
  # Link everything but this package and the start-up hooks that an editable install uses.
  "$outer" -m venv --without-pip venv
  mkdir borrowed
  for entry in "$(site_packages "$outer")"/*; do
    case ${entry##*/} in
      *smp_speechbrain* | *.pth | *.egg-link | __pycache__) ;;
      *) ln -s "$entry" borrowed/ ;;
    esac
  done
  echo "$PWD/borrowed" >"$(site_packages venv/bin/python)/borrowed.pth"
fi

if $from_git; then
  package=git+$("$outer" -c 'import pathlib, sys; print(pathlib.Path(sys.argv[1]).as_uri())' "$root")
else
  "$outer" -m build --outdir dist "$root" >build.log 2>&1 || { cat build.log >&2 && exit 1; }
  package=$(echo dist/*.whl)
fi
venv/bin/python -m pip install --quiet "$package"
venv/bin/python -m pip check

venv/bin/smp-speechbrain demo --output_folder demo --noprogressbar "$@"
model=demo/speakers/models/smp_malcomx
recording=demo/corpus/TRAIN/DR1/FAAA0/SA1.WAV
venv/bin/smp-speechbrain identify "$model" "$recording" --json | tee identified.json
venv/bin/python - "$root" "$model" "$recording" <<'END'
import json
import sys
from pathlib import Path

import smp_speechbrain.hparams
from smp_speechbrain import Recognizer

root, model, recording = map(Path, sys.argv[1:])
labels = Recognizer.from_hparams(model).classify_file(recording)[3]
identified = json.loads(Path("identified.json").read_text())["label"]
assert labels == [identified] == [recording.parent.name.lower()], (labels, identified)

for name, module in list(sys.modules.items()):
    if name.partition(".")[0] == "smp_speechbrain":
        assert Path(module.__file__).resolve().is_relative_to(Path("venv").resolve()), module

installed = Path(smp_speechbrain.hparams.__file__).parent
ours = [path.relative_to(root / "hparams") for path in (root / "hparams").rglob("*.yaml")]
missing = [str(path) for path in ours if not (installed / path).exists()]
assert not missing, f"not installed: {missing}"
END

# The shipped background, with no training.
venv/bin/smp-speechbrain init people
venv/bin/smp-speechbrain enroll people anna "$(dirname "$recording")"/S[IX]*.WAV
venv/bin/smp-speechbrain identify people "$recording" --json | grep '"label": "anna"'

# Somebody else's front end, back end and corpus, through a copied recipe.
cp -R "$root/examples/plda" plda
{
  echo file,person,side
  for path in demo/corpus/*/*/*/*.WAV; do
    case $path in */SA?.WAV) side='test' ;; *) side=train ;; esac
    echo "$path,$(basename "$(dirname "$path")"),$side"
  done
} >index.csv
venv/bin/python plda/train.py plda/plda.yaml --data_folder . --output_folder own --noprogressbar
if venv/bin/smp-speechbrain identify own/models/plda "$recording" 2>refusal.txt; then
  echo "A model with foreign code was loaded without --allow_code." >&2 && exit 1
fi
grep -e --allow_code refusal.txt
venv/bin/smp-speechbrain identify own/models/plda demo/corpus/*/*/*/SA?.WAV --allow_code --json \
  >identified.json
venv/bin/python - <<'END'
import json
from pathlib import Path

records = [json.loads(line) for line in Path("identified.json").read_text().splitlines()]
accuracy = sum(row["best"] == Path(row["path"]).parent.name for row in records) / len(records)
tested = json.loads(Path("own/results.json").read_text())[0]
assert tested["metric"] == "accuracy" and tested["n"] == len(records), tested
assert abs(accuracy - tested["value"]) < 1e-9, (accuracy, tested)
assert accuracy > 0.5, accuracy  # chance is 1 in 24
END
echo "The installed package works outside the checkout."
