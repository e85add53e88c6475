#!/usr/bin/env bash
# Checks the Node package's format, lints and types.
set -euo pipefail
cd "$(dirname "$0")"

./install.sh
npm run lint
