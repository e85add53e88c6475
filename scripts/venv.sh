# use_venv NAME: enters target/venv/NAME, after making it and installing requirements/NAME.txt into it.
# With NEWEST=1 it installs the newest releases that requirements/NAME.in allows.
use_venv() {
    [ -x "target/venv/$1/bin/python" ] || python3 -m venv "target/venv/$1"
    enter_venv "$1"
    if [ -n "${NEWEST:-}" ]; then
        pip_install --upgrade --upgrade-strategy eager -r "requirements/$1.in"
    else
        pip_install --no-deps -r "requirements/$1.txt"
    fi
}

enter_venv() {
    source "target/venv/$1/bin/activate"
    # Without its bytecode, each process that a test starts would compile all that it imports.
    unset PYTHONDONTWRITEBYTECODE
}

# overlay_venv NAME: makes target/venv/NAME, which has the packages of requirements/NAME.txt and
# borrows all others from the active environment.
overlay_venv() {
    local python="$PWD/target/venv/$1/bin/python"
    local site_packages='import sysconfig; print(sysconfig.get_path("purelib"))'
    [ -x "$python" ] || python -m venv --without-pip "target/venv/$1"
    python -c "$site_packages" >"$("$python" -c "$site_packages")/borrowed.pth"
    PATH="${python%/*}:$PATH" pip_install --no-deps -r "requirements/$1.txt"
}

# Python compiles what it imports anyway, which is a small part of what is installed.
pip_install() {
    python -m pip install --quiet --disable-pip-version-check --no-compile "$@"
}
