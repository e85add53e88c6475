#!/usr/bin/env bash
# Tests the MCP server, the gateway, the sandbox and a job's results with programs that others wrote. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/need.sh
source scripts/venv.sh

need curl curl
need go golang-go go
cargo build --locked -p retrywise-cli

use_venv interop pytest pytest-timeout trustme pandas duckdb 'mcp>=2.4,<3' 'zenrows>=1.11,<2' 'scraperapi-sdk>=1.6,<2' \
    'zyte-api>=0.11,<1' 'scrapfly-sdk>=0.12,<1' 'firecrawl-py>=4.55,<5' 'brightdata-sdk>=2.5,<3' 'oxylabs>=3,<4'
# Some of those clients would read a developer's .env file.
PYTHON_DOTENV_DISABLED=1 pytest -q interop "$@"
