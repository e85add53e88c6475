# Installs Go if it is missing, and keeps it from looking anything up. Source it from this folder.
source ../../scripts/need.sh
need go golang-go go
if ! command -v go >/dev/null; then
    [ -z "${CI:-}" ] && exit 0 || exit 1
fi
export GOTOOLCHAIN=local GOPROXY=off GOWORK=off GOFLAGS=-mod=mod
