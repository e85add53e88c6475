"""Measures how a job's CPU and memory grow with its URLs."""

from __future__ import annotations

import json
import os
import statistics

from rig import RETRYWISE, Usage, arguments, measure, sandbox, scratch_folder, table

CPU_HOSTS = 100


def run_job(urls: int, hosts: int, routes_and_cache: bool = False) -> Usage:
    """The sandbox has 100 slots, and answers at once."""
    scratch = scratch_folder()
    with sandbox(slots=100, latency="0") as api:
        listing = scratch / "urls.txt"
        with listing.open("w") as file:
            file.writelines(f"https://shop{i % hosts}.test/item/{i}\n" for i in range(urls))
        command = [RETRYWISE, "run", listing, "--out", scratch / "job", "--json", "--quiet"]
        if routes_and_cache:
            command += ["--escalate", "--cache", scratch / "cache"]
        # What the last job left to the disk must not be billed to this one.
        os.sync()
        usage = measure([*command, "--base-url", api.base_url])
    if not usage.stdout:
        raise SystemExit(usage.stderr)
    done = json.loads(usage.stdout)["done"]
    if done != urls:
        raise SystemExit(f"only {done} of {urls} pages were obtained")
    return usage


def cpu(fewer: int) -> None:
    # The short job is the noisier, so it runs before and after the long one.
    before, large, after = (run_job(urls, CPU_HOSTS) for urls in (fewer, 10 * fewer, fewer))
    runs = [(fewer, before), (10 * fewer, large), (fewer, after)]
    rows = [
        [f"{urls:,}", *(f"{seconds / urls * 1e6:.0f} µs" for seconds in (it.user, it.system))]
        for urls, it in runs
    ]
    table(["URLs", "User CPU a URL", "System CPU a URL"], rows)
    ratio = large.cpu / statistics.mean([before.cpu, after.cpu])
    print(f"On {CPU_HOSTS} hosts, ten times the URLs cost {ratio:.1f} times the CPU.\n")


def memory(urls: int) -> None:
    usage = run_job(urls, urls // 10, routes_and_cache=True)
    print("With `--escalate` and `--cache`:\n")
    row = [f"{urls:,}", f"{urls // 10:,}", f"{usage.peak_mib:.0f} MiB", f"{usage.seconds:.0f} s"]
    table(["URLs", "Hosts", "Peak memory", "Time"], [row])


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--only", choices=["cpu", "memory"])
    options = parser.parse_args()
    if options.only != "memory":
        cpu(200 if options.quick else 20_000)
    if options.only != "cpu":
        memory(2_000 if options.quick else 1_000_000)


if __name__ == "__main__":
    main()
