"""Compares the CPU that a call costs in the Python drop-in and in the official package."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import retrywise
import zenrows
from peers.job import RETRIES
from rig import ENV, KEY, arguments, medians, sandbox, table

CONCURRENCY = 5
"""The default of both clients."""
PARAMS = {"js_render": "true"}

Client = retrywise.ZenRowsClient | zenrows.ZenRowsClient
Style = Callable[[Client, list[str]], list[int]]


def one_by_one(client: Client, urls: list[str]) -> list[int]:
    return [client.fetch(url, PARAMS).status_code for url in urls]


def gathered(client: Client, urls: list[str]) -> list[int]:
    async def gather() -> list[int]:
        responses = await asyncio.gather(*(client.fetch_async(url, PARAMS) for url in urls))
        return [response.status_code for response in responses]

    return asyncio.run(gather())


def microseconds_a_call(style: Style, client: Client, urls: list[str]) -> float:
    began = time.process_time()
    statuses = style(client, urls)
    spent = time.process_time() - began
    if set(statuses) != {200}:
        raise SystemExit(f"{type(client).__module__} got the statuses {set(statuses)}")
    return spent / len(urls) * 1e6


def main() -> None:
    calls, rounds = (50, 3) if arguments(__doc__).parse_args().quick else (500, 15)
    rows = []
    with (
        patch.dict(os.environ, ENV, clear=True),
        sandbox(latency="0") as api,
        retrywise.ZenRowsClient(KEY, RETRIES, CONCURRENCY, base_url=api.base_url) as ours,
        zenrows.ZenRowsClient(KEY, RETRIES, CONCURRENCY, base_url=api.base_url) as theirs,
    ):
        for method, style in {"`fetch`": one_by_one, "`fetch_async`": gathered}.items():
            run = partial(microseconds_a_call, style, urls=api.urls(calls))
            cpu = medians({"ours": partial(run, ours), "theirs": partial(run, theirs)}, rounds)
            costs = [f"{cost:,.0f} µs" for cost in cpu.values()]
            rows.append([method, *costs, f"{cpu['ours'] / cpu['theirs']:.2f}"])
    print(f"CPU a call on all threads, median of {rounds} rounds of {calls} calls.\n")
    table(["Call", "`retrywise`", "`zenrows`", "Ours ÷ theirs"], rows)


if __name__ == "__main__":
    main()
