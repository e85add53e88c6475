#!/usr/bin/env bash
# Tests the example on a local Ray cluster. It needs Linux. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/need.sh
source scripts/venv.sh

need redis-server redis-server
need ip iproute2
# The package as its own tests last built it.
[ -d target/python-wheel ] || scripts/test python
use_venv ray
pip_install --force-reinstall --no-deps target/python-wheel/*.whl

PATH="$PATH:/usr/sbin"
# The second keeps Ray on 127.0.0.1. It would otherwise learn its address from a socket to 8.8.8.8.
export RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 no_proxy='*'
# Whatever else it may try, it has only loopback, and none of its processes outlives the test.
unshare --map-root-user --net --pid --kill-child --mount-proc \
    bash -c 'ip link set lo up && pytest -q -p no:cacheprovider examples/ray "$@"; exit' - "$@"
