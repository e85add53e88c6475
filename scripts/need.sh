# need PROGRAM PACKAGE [BREW_PACKAGE]: installs a program that some tests need, if it is missing.
# Where that cannot be done it says so and goes on: those tests then skip, or fail if CI is set.
need() {
    local program=$1 package=$2 formula=${3:-$2}
    is_installed "$program" && return
    echo "Installing $program, which some tests need." >&2
    if is_installed apt-get; then
        { apt_get update && apt_get install --no-install-recommends "$package"; } || true
    elif is_installed brew; then
        brew install "$formula" || true
    fi
    is_installed "$program" ||
        echo "Cannot install $program (package $package). Its tests are skipped, or fail if CI is set." >&2
}

is_installed() {
    PATH="$PATH:/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin" command -v "$1" >/dev/null
}

# Runs as root or through sudo, and never asks for a password.
apt_get() {
    local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq --yes "$@")
    [ "$(id -u)" = 0 ] || command=(sudo -n "${command[@]}")
    "${command[@]}"
}
