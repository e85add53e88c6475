#!/usr/bin/env bash
# Builds the wheel and tests it as installed: everything on urllib3 2, then the clients on 1.26.
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/venv.sh

cargo build --locked -p retrywise-cli -p retrywise-testkit --bins

use_venv python-test maturin
rm -rf target/python-wheel
maturin build --quiet --locked -m bindings/python/Cargo.toml --out target/python-wheel
wheel=$(echo "$PWD"/target/python-wheel/*.whl)

# install VENV EXTRAS REQUIREMENT... Every build has one version, so pip is told to replace it.
install() {
    use_venv "$1" "${wheel}[$2]" "${@:3}"
    use_venv "$1" --force-reinstall --no-deps "$wheel"
}

install python-test test,scrapy,crawlee 'urllib3>=2' botocore
pytest -q bindings/python

install python-urllib3-1 test 'urllib3<2'
pytest -q bindings/python/tests/test_{answers,conformance,direct,drop_in,routes,zenrows}.py -k 'not httpx and not crawlee'
