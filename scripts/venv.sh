# use_venv NAME PIP_ARGUMENT...: enters target/venv/NAME, after making it and installing into it.
use_venv() {
    local venv="$PWD/target/venv/$1"
    shift
    [ -x "$venv/bin/python" ] || python3 -m venv "$venv"
    source "$venv/bin/activate"
    pip install --quiet --disable-pip-version-check "$@"
}
