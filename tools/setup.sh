#!/usr/bin/env bash
# Installs the package, editable, into .venv: tools/setup.sh [EXTRA...], such as test or benchmark.
# PYTHON chooses the interpreter of a new .venv.
set -euo pipefail
CDPATH='' cd -- "$(dirname -- "$0")/.."

state=$({ pwd -P && cat pyproject.toml setup.py; } | cksum)
if [ ! -x .venv/bin/python ] || [ ! -e .venv/bin/pip ]; then
  python=${PYTHON:-python3}
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    { echo "setup.sh: needs Python 3.11 or newer. Set PYTHON to one." >&2 && exit 1; }
  "$python" -m venv .venv
  rm -f .venv/installed-*
fi

current=true
for part in package "$@"; do
  [ "$(cat ".venv/installed-$part" 2>/dev/null)" = "$state" ] || current=false
done
if $current; then exit; fi

extras=$(IFS=, && echo "${*:-}")
.venv/bin/python -m pip install --disable-pip-version-check --editable ".${extras:+[$extras]}"
for part in package "$@"; do
  echo "$state" >".venv/installed-$part"
done
