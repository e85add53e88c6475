#!/usr/bin/env bash
# Checks the format of all Go code, and vets the module.
set -euo pipefail
cd "$(dirname "$0")"
source ./env.sh

unformatted=$(gofmt -s -d . ../../interop/go)
[ -z "$unformatted" ] || { echo "$unformatted"; exit 1; }
go vet -tags integration .
