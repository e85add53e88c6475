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

# Valkey's packages also have programs named redis-*, so where micromamba can keep it in a folder of
# its own it does, and that folder comes last in the PATH.
need_valkey() {
    local folder="$PWD/target/valkey"
    export PATH="$PATH:$folder/bin"
    if ! is_installed valkey-server && is_installed micromamba; then
        echo "Installing valkey-server, which some tests need." >&2
        micromamba create --quiet --yes --prefix "$folder" -c conda-forge valkey-server=9.1 || true
    fi
    need valkey-server valkey-server valkey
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
