"""Runs every client through each of the sandbox's scenarios, and compares the sandbox's bills."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from clients import CLIENTS, PATIENCE, fetch
from peers.job import RETRIES
from rig import arguments, sandbox, table

CONCURRENCY = 20
LATENCY_MS = 200
"""Holds each client to 100 pages a second, so that all five can share two cores."""
TIMEOUT, GENEROUS_TIMEOUT = 4, 20
"""Seconds. A slow page takes 30 times the latency, which is between the two."""
DEAD_HOST = "dead.test"


@dataclass(frozen=True)
class Case:
    scenario: str
    urls: int = 500
    timeout: int = TIMEOUT


CASES = [
    Case("healthy"),
    Case("flaky"),
    Case("dead-host", urls=1000),
    Case("blocked-host"),
    Case("busy-host"),
    Case("slow-pages"),
    Case("slow-pages", timeout=GENEROUS_TIMEOUT),
    Case("outage", urls=200),
    Case("brief-outage"),
    Case("small-plan", urls=100),
    Case("out-of-credit", urls=200),
    Case("mixed"),
    Case("mixed", timeout=GENEROUS_TIMEOUT),
]


def row(case: Case, client: str) -> list[str]:
    with sandbox(case.scenario, latency=f"{LATENCY_MS}ms") as api:
        saved = fetch(client, api, case.urls, CONCURRENCY, case.timeout)
        bill = api.bill()
    counts = [f"{bill[name]:,}" for name in ("pages", "wasted_tries", "double_charged")]
    dead = bill["hosts"].get(DEAD_HOST)
    label = f"`{case.scenario}`, {case.urls:,} URLs"
    if case.timeout != TIMEOUT:
        label += f", timeout {case.timeout} s"
    if saved != bill["pages"]:
        counts[0] += f" ({saved:,} saved)"
    return [
        label,
        client,
        *counts,
        f"{dead['tries']:,}" if dead else "",
        f"{bill['seconds']:.1f} s",
    ]


def main() -> None:
    names = list(dict.fromkeys(case.scenario for case in CASES))
    parser = arguments(__doc__)
    parser.add_argument("--only", action="append", choices=names, help="may be repeated")
    parser.add_argument("--alone", action="store_true", help="run one client at a time")
    options = parser.parse_args()
    cases = [case for case in CASES if case.scenario in (options.only or names)]
    if options.quick:
        cases = [replace(case, urls=20) for case in cases]

    rows = []
    with ThreadPoolExecutor(1 if options.alone else len(CLIENTS)) as pool:
        for case in cases:
            first, *others = pool.map(partial(row, case), CLIENTS)
            rows += [first, *(["", *other[1:]] for other in others)]
    print(
        f"Every client: {RETRIES} retries, concurrency {CONCURRENCY} (in `small-plan` too), a "
        f"timeout of {TIMEOUT} s unless stated, and a sandbox of its own with a latency of "
        f"{LATENCY_MS} ms. They run {'one at a time' if options.alone else 'side by side'}. Ours "
        f"has a patience of {PATIENCE} s and its default passes; Crawlee has its default session "
        "rotations. Time is from the first try to the end of the last.\n"
    )
    counted = ["Pages", "Wasted tries", "Double charges", "Tries to the dead host"]
    table(["Scenario", "Client", *counted, "Time"], rows)


if __name__ == "__main__":
    main()
