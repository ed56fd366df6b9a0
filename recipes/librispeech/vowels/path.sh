# shellcheck shell=bash source-path=SCRIPTDIR
. "$(dirname -- "${BASH_SOURCE[0]}")/../../utils/path.sh"
