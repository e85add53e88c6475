"""Fetches one list on a Ray cluster, under one plan and one cap.

    python fetch_list.py urls.txt /data/job --nodes 10.0.0.1,10.0.0.2 --max-credits 50000

Each node needs `retrywise` on its PATH, and the API's key and RETRYWISE_FLEET in the environment of
`ray start`. Other flags go to `retrywise run`. The same command again resumes the job.
"""

import argparse
import fcntl
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import ray


def run_shard(rows: bytes, out: Path, number: int, count: int, flags: list[str]) -> dict[str, Any]:
    """Safe to run again on the same node: the shard's folder knows what has been bought."""
    if not os.environ.get("RETRYWISE_FLEET"):
        raise RuntimeError("set RETRYWISE_FLEET on this node, or it would have a cap of its own")
    folder = out / f"shard-{number}"
    out.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        # A run can outlive its worker. It inherits this lock, so Ray's retry waits for it.
        fcntl.flock(lock, fcntl.LOCK_EX)
        listing = folder.with_suffix(".input")
        listing.write_bytes(rows)
        command = ["retrywise", "run", str(listing), f"--out={folder}", f"--shard={number}/{count}"]
        ran = subprocess.run(
            [*command, "--json", "--quiet", *flags],
            stdout=subprocess.PIPE,
            pass_fds=[lock.fileno()],
        )
    if ran.returncode < 0:
        raise ChildProcessError(f"retrywise was killed by signal {-ran.returncode}")
    return {"shard": number, "exit_code": ran.returncode, **json.loads(ran.stdout or "{}")}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("list", type=Path, help="the URLs, on this machine")
    parser.add_argument("out", type=Path, help="the job's folder, on each node")
    parser.add_argument("--nodes", required=True, help="an IP address for each shard, in order")
    options, flags = parser.parse_known_args()
    nodes = options.nodes.split(",")

    ray.init(address="auto")
    if unknown := [node for node in nodes if f"node:{node}" not in ray.cluster_resources()]:
        parser.error(f"the cluster has no node at {', '.join(unknown)}")
    rows = ray.put(options.list.read_bytes())
    task = ray.remote(run_shard)
    shards = [
        # On any other node a retry would find no folder, and buy the shard's pages again.
        task.options(
            resources={f"node:{node}": 0.001},
            num_cpus=0,
            max_retries=3,
            retry_exceptions=[ChildProcessError],
        ).remote(rows, options.out.absolute(), number, len(nodes), flags)
        for number, node in enumerate(nodes, start=1)
    ]
    summaries = ray.get(shards)
    for summary in summaries:
        print(json.dumps(summary))
    return int(max(summary["exit_code"] for summary in summaries))


if __name__ == "__main__":
    sys.exit(main())
