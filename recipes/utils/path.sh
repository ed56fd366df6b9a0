# shellcheck shell=bash
# Puts the checkout's .venv first on PATH, if there is one. Otherwise python3 must have the package.
SMP_ROOT=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.." && pwd)
if [ -x "$SMP_ROOT/.venv/bin/python3" ]; then
  export PATH="$SMP_ROOT/.venv/bin:$PATH"
fi
export PYTHONSAFEPATH=1 # the working directory must not shadow the installed package
export PYTHONUTF8=1
