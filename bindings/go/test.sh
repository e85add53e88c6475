#!/usr/bin/env bash
# Tests the Go module, alone and against the real binary. Arguments go to `go test`.
set -euo pipefail
cd "$(dirname "$0")"
source ./env.sh

cargo build --locked -p retrywise-cli -p retrywise-testkit --bins
go test -race -tags integration -count 1 "$@" .
