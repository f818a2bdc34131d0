# Sourced by the other scripts: use_environment NAME REQUIREMENT...
# Enters the repository's root, and makes or updates the virtual environment .venv-NAME there.
# PYTHON chooses the interpreter that a new environment is made from.

use_environment() {
    cd "$(dirname "${BASH_SOURCE[0]}")/.."
    local folder=".venv-$1" wanted
    shift
    wanted="$* $(cksum <pyproject.toml)"
    if [ ! -f "$folder/installed" ] || [ "$(cat "$folder/installed")" != "$wanted" ]; then
        echo "Installing into $folder" >&2
        "${PYTHON:-python3}" -m venv "$folder"
        "$folder/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$@"
        echo "$wanted" >"$folder/installed"
    fi
    PATH="$PWD/$folder/bin:$PATH"
}
