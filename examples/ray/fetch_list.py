"""Fetches one list on a Ray cluster, under one plan and one cap.

    python fetch_list.py urls.txt /data/job --nodes 10.0.0.1,10.0.0.2 --max-credits 50000

Each node needs the `retrywise` package, and the API's key and RETRYWISE_FLEET in the environment of
`ray start`. The same command again resumes the job.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import ray
from retrywise import Job, JobStopped, Policy


def run_shard(rows: bytes, out: Path, shard: int, count: int, **options: Any) -> dict[str, Any]:
    """Safe to run again on the same node: the shard's folder knows what has been bought."""
    folder, fleet = out / f"shard-{shard}", os.environ["RETRYWISE_FLEET"]
    with Job(folder, fleet=fleet, shard=f"{shard}/{count}", **options) as job:
        with tempfile.NamedTemporaryFile() as listing:
            Path(listing.name).write_bytes(rows)
            job.add(Path(listing.name))
        try:
            for _row in job.run():
                pass  # Your work goes here. A retried task gets the rows that it had not finished.
        except JobStopped as why:
            return {"shard": shard, "exit_code": 3, "stopped": str(why), **job.status()}
        status = job.status()
        return {"shard": shard, "exit_code": int(status["done"] < status["requests"]), **status}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("list", type=Path, help="the URLs, on this machine")
    parser.add_argument("out", type=Path, help="the job's folder, on each node")
    parser.add_argument("--nodes", required=True, help="an IP address for each shard, in order")
    parser.add_argument("--provider", default="zenrows")
    parser.add_argument("--base-url")
    parser.add_argument("--policy", type=Policy.from_file, default=Policy(), help="a policy file")
    parser.add_argument("--max-credits", type=int, help="for all shards together")
    given = parser.parse_args()
    nodes = given.nodes.split(",")
    cap = Policy() if given.max_credits is None else Policy(max_credits=given.max_credits)
    options = {
        "provider": given.provider,
        "base_url": given.base_url,
        "policy": cap.over(given.policy),
    }

    ray.init(address="auto")
    if unknown := [node for node in nodes if f"node:{node}" not in ray.cluster_resources()]:
        parser.error(f"the cluster has no node at {', '.join(unknown)}")
    rows = ray.put(given.list.read_bytes())
    task: Any = ray.remote(run_shard)
    shards = [
        # On any other node a retry would find no folder, and buy the shard's pages again.
        task.options(resources={f"node:{node}": 0.001}, num_cpus=0, max_retries=3).remote(
            rows, given.out.absolute(), shard, len(nodes), **options
        )
        for shard, node in enumerate(nodes, start=1)
    ]
    summaries = ray.get(shards)
    for summary in summaries:
        print(json.dumps(summary))
    return int(max(summary["exit_code"] for summary in summaries))


if __name__ == "__main__":
    sys.exit(main())
