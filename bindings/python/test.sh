#!/usr/bin/env bash
# Builds the wheel from a git URL and tests it as installed: everything on urllib3 2, then the
# clients on 1.26.
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/venv.sh

# A repository of the files as they are now, so that work not yet committed is tested too.
snapshot=$(mktemp -d)
trap 'rm -rf "$snapshot"' EXIT
git init --quiet "$snapshot"
git --git-dir "$snapshot/.git" --work-tree . add --all
git -C "$snapshot" -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false \
    commit --quiet --message snapshot

# This leaves the binary in target/debug too, where the tests find the sandbox.
use_venv python-test 'pip>=22.1'
rm -rf target/python-wheel
CARGO_TARGET_DIR=$PWD/target pip wheel --quiet --no-deps --config-settings profile=dev \
    --wheel-dir target/python-wheel "git+file://$snapshot#subdirectory=bindings/python"
wheel=$(echo "$PWD"/target/python-wheel/*.whl)
cargo build --locked -p retrywise-testkit --bins

# install VENV EXTRAS REQUIREMENT... Every build has one version, so pip is told to replace it.
install() {
    use_venv "$1" "${wheel}[$2]" "${@:3}"
    use_venv "$1" --force-reinstall --no-deps "$wheel"
}

install python-test test,scrapy,crawlee 'urllib3>=2' botocore
pytest -q bindings/python

install python-urllib3-1 test 'urllib3<2'
pytest -q bindings/python/tests/test_{answers,conformance,direct,drop_in,routes,zenrows}.py -k 'not httpx and not crawlee'
