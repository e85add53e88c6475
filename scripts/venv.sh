# use_venv NAME: enters target/venv/NAME, after making it and installing requirements/NAME.txt into it.
# With NEWEST=1 it installs the newest releases that requirements/NAME.in allows.
use_venv() {
    local venv="$PWD/target/venv/$1"
    [ -x "$venv/bin/python" ] || python3 -m venv "$venv"
    source "$venv/bin/activate"
    if [ -n "${NEWEST:-}" ]; then
        pip_install --upgrade --upgrade-strategy eager -r "requirements/$1.in"
    else
        pip_install --no-deps -r "requirements/$1.txt"
    fi
}

pip_install() {
    pip install --quiet --disable-pip-version-check "$@"
}
