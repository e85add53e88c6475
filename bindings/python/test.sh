#!/usr/bin/env bash
# Builds the wheel from a git URL and tests it as installed: everything, then the clients and a
# crawl's stops on the oldest urllib3 and Scrapy that it names.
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

use_venv python-test
rm -rf target/python-wheel
CARGO_TARGET_DIR=$PWD/target pip wheel --quiet --no-deps --config-settings build-args=--profile=dev \
    --no-build-isolation --check-build-dependencies \
    --wheel-dir target/python-wheel "git+file://$snapshot#subdirectory=bindings/python"
wheel=$(echo "$PWD"/target/python-wheel/*.whl)
cargo build --locked -p retrywise-cli -p retrywise-testkit --bins

# install EXTRAS. Every build has one version, so pip is told to replace it. The second command has
# no index, and so fails if the package needs something that is not locked.
install() {
    pip_install --force-reinstall --no-deps "$wheel"
    pip_install --no-index "${wheel}[$1]"
}

install test,scrapy,crawlee
pytest -q bindings/python

use_venv python-oldest
install test,scrapy
pytest -q bindings/python/tests/test_{answers,conformance,direct,drop_in,routes,zenrows}.py -k 'not httpx and not crawlee'
pytest -q bindings/python/tests/test_scrapy.py -k 'loses_nothing or jobdir'
