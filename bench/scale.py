"""Runs a job of 100,000 URLs and one of 1,000,000, and compares their memory and CPU."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

from rig import RETRYWISE, Usage, arguments, measure, sandbox, table


def run_job(urls: int) -> Usage:
    """Ten URLs to a host, answered at once by a sandbox with 100 slots."""
    with tempfile.TemporaryDirectory() as scratch, sandbox(slots=100, latency="0") as api:
        listing = Path(scratch, "urls.txt")
        with listing.open("w") as file:
            file.writelines(f"https://shop{i % (urls // 10)}.test/item/{i}\n" for i in range(urls))
        command = [RETRYWISE, "run", listing, "--out", Path(scratch, "job"), "--json", "--quiet"]
        usage = measure([*command, "--base-url", api.base_url])
    if not usage.stdout:
        raise SystemExit(usage.stderr)
    done = json.loads(usage.stdout)["done"]
    if done != urls:
        raise SystemExit(f"only {done} of {urls} pages were obtained")
    return usage


def main() -> None:
    fewer = 200 if arguments(__doc__).parse_args().quick else 100_000
    runs = {urls: run_job(urls) for urls in (fewer, 10 * fewer)}
    table(
        ["URLs", "Hosts", "Peak memory", "CPU, user", "CPU, system", "Time"],
        [
            [
                f"{urls:,}",
                f"{urls // 10:,}",
                f"{usage.peak_mib:.0f} MiB",
                f"{usage.user:.1f} s",
                f"{usage.system:.1f} s",
                f"{usage.seconds:.0f} s",
            ]
            for urls, usage in runs.items()
        ],
    )
    small, large = runs.values()
    print(f"Ten times the URLs cost {large.cpu / small.cpu:.1f} times the CPU.")


if __name__ == "__main__":
    main()
