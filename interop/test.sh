#!/usr/bin/env bash
# Tests the MCP server, the gateway, the sandbox and a job's results with programs that others wrote. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/need.sh
source scripts/venv.sh

need curl curl
need go golang-go go
cargo build --locked -p retrywise-cli

use_venv interop
# Some of those clients would read a developer's .env file.
PYTHON_DOTENV_DISABLED=1 pytest -q interop "$@"
