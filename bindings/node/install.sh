#!/usr/bin/env bash
# Installs the locked tools, or with NEWEST=1 the newest that package.json allows.
set -euo pipefail
cd "$(dirname "$0")"

if [ -n "${NEWEST:-}" ]; then
    npm update --no-package-lock --no-audit --no-fund
else
    npm ci --no-audit --no-fund
fi
