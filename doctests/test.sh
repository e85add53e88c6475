#!/usr/bin/env bash
# Runs the guide's examples against the sandbox, checks the manual's links, and checks that what
# earlier manuals showed is still there. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/need.sh
source scripts/venv.sh

need curl curl
need redis-server redis-server redis

# The examples use the packages as their own tests last built them.
[ -d bindings/node/dist ] || bindings/node/test.sh
[ -d target/venv/python-test ] || bindings/python/test.sh
cargo build --locked -p retrywise-cli

use_venv python-test
PATH="$PWD/target/debug:$PATH" pytest -q -p no:cacheprovider doctests compat "$@"
