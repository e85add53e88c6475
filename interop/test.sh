#!/usr/bin/env bash
# Tests the MCP server, the gateway and a job's results with programs that others wrote. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/need.sh
source scripts/venv.sh

need curl curl
need go golang-go go
cargo build --locked -p retrywise-cli

use_venv interop pytest pytest-timeout trustme pandas duckdb 'mcp>=2.4,<3' 'zenrows>=1.11,<2' 'scraperapi-sdk>=1.6,<2'
pytest -q interop "$@"
