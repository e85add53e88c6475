"""Compares the CPU that a page costs, from the request to a file of its own."""

from __future__ import annotations

from functools import partial

from clients import CURL, OURS, ZENROWS, fetch_all
from rig import arguments, medians, sandbox, table

PACES = [(20, 0), (100, 100)]
"""Slots, and latency in ms. Pages that come apart share fewer wake-ups and disk syncs."""


def microseconds_a_page(client: str, urls: int, slots: int, latency_ms: int) -> float:
    with sandbox(slots=slots, latency=f"{latency_ms}ms") as api:
        return fetch_all(client, api, urls, slots).cpu / urls * 1e6


def main() -> None:
    urls, rounds = (200, 1) if arguments(__doc__).parse_args().quick else (10_000, 3)
    rows = []
    for slots, latency_ms in PACES:
        run = partial(microseconds_a_page, urls=urls, slots=slots, latency_ms=latency_ms)
        cpu = medians({client: partial(run, client) for client in (OURS, CURL, ZENROWS)}, rounds)
        rows += [
            [slots, f"{latency_ms} ms", client, f"{cost:,.0f} µs", f"{cpu[OURS] / cost:.2f}"]
            for client, cost in cpu.items()
        ]
    print(
        f"User and system CPU of the whole process over {urls:,} pages, median of {rounds}. "
        "Only ours syncs to disk.\n"
    )
    table(["Slots", "Latency", "Client", "CPU a page", "Ours ÷ this"], rows)


if __name__ == "__main__":
    main()
