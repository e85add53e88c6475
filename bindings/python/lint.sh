#!/usr/bin/env bash
# Lints and type-checks the Python package. Nothing needs to be built for it.
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/venv.sh

use_venv python-test
ruff format --check bindings/python
ruff check bindings/python
mypy --strict --cache-dir target/mypy bindings/python/python/retrywise
