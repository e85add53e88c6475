#!/usr/bin/env bash
# Builds the Node package and tests it.
set -euo pipefail
cd "$(dirname "$0")"

npm ci --no-audit --no-fund
npm run build:debug
npm test
