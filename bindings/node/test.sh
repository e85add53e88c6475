#!/usr/bin/env bash
# Builds the Node package and tests it.
set -euo pipefail
cd "$(dirname "$0")"

./install.sh
npm run build:debug
cargo build --locked -p retrywise-cli -p retrywise-testkit --bins
npm test
