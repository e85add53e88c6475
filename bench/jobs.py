"""Compares the CPU that a page costs a program: with `Job`, and with its language's own client."""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path

from cpu import PACES
from rig import arguments, measure, medians, sandbox, scratch_folder, table

CLIENTS = Path(__file__).with_name("job_clients")
LANGUAGES = {
    "Python": (sys.executable, "with_job.py", "with_aiohttp.py"),
    "Node": ("node", "with_job.mjs", "with_fetch.mjs"),
}


def microseconds_a_page(program: str, client: str, urls: int, slots: int, latency_ms: int) -> float:
    listing = scratch_folder() / "urls.txt"
    with sandbox(slots=slots, latency=f"{latency_ms}ms") as api:
        listing.write_text("\n".join(api.urls(urls)))
        used = measure([program, CLIENTS / client, listing, scratch_folder(), api.base_url, slots])
    if used.stdout.split() != [str(urls)]:
        raise SystemExit(f"{client} lost pages: {used.stdout}{used.stderr}")
    return used.cpu / urls * 1e6


def main() -> None:
    urls, rounds = (200, 1) if arguments(__doc__).parse_args().quick else (10_000, 3)
    rows = []
    for language, (program, *clients) in LANGUAGES.items():
        for slots, latency_ms in PACES:
            run = partial(microseconds_a_page, urls=urls, slots=slots, latency_ms=latency_ms)
            contenders = {client: partial(run, program, client) for client in clients}
            ours, theirs = medians(contenders, rounds).values()
            costs = [f"{ours:,.0f} µs", f"{theirs:,.0f} µs", f"{ours / theirs:.2f}"]
            rows.append([language, slots, f"{latency_ms} ms", *costs])
    print(f"User and system CPU of the whole process over {urls:,} pages, median of {rounds}.\n")
    table(["Language", "Slots", "Latency", "`Job`", "aiohttp or `fetch`", "Ours ÷ theirs"], rows)


if __name__ == "__main__":
    main()
