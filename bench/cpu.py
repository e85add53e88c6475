"""Compares the CPU that a page costs, through each interface and in its nearest peer.

Set PAGES to a folder of saved `.html` pages to use those.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

from clients import curl_command
from page_server import sample_pages, serving, urls
from peers.job import Job
from rig import KEY, RETRYWISE, arguments, measure, medians, scratch_folder, table

CLIENTS = Path(__file__).with_name("cpu_clients")
SLOTS = 100
LATENCY = 0.05

Command = Callable[[Path, Path, str], list[object]]
"""Takes a list's file, a folder for the pages, and a base URL."""


def run(*flags: object) -> Command:
    return lambda listing, folder, base_url: [
        *(RETRYWISE, "run", listing, "--out", folder, "--base-url", base_url, "--quiet"),
        *("--concurrency", SLOTS, *flags),
    ]


def run_with_a_new_cache(listing: Path, folder: Path, base_url: str) -> list[object]:
    return run("--cache", scratch_folder())(listing, folder, base_url)


def curl(listing: Path, folder: Path, base_url: str) -> list[object]:
    job = Job(listing.read_text().split(), base_url, KEY, SLOTS, timeout=0, folder=str(folder))
    return [*curl_command(job, listing.with_suffix(".curl")), "--compressed"]


def program(name: str) -> Command:
    language = sys.executable if name.endswith(".py") else "node"
    return lambda *inputs: [language, CLIENTS / name, *inputs, SLOTS]


@dataclass(frozen=True)
class Contest:
    work: str
    ours: Command
    peer_name: str
    peer: Command
    coding: str = "identity"
    pages: int = 5000


CONTESTS = [
    Contest("`run`", run(), "curl", curl),
    Contest("`run`, gzip", run(), "curl", curl, "gzip"),
    Contest("`run`, brotli", run(), "curl", curl, "br"),
    Contest("`run`, zstd", run(), "curl", curl, "zstd"),
    Contest("`run --cache`, all misses", run_with_a_new_cache, "curl", curl),
    Contest(
        "`run --schema product`",
        run("--schema", "product"),
        "Scrapy with extruct",
        program("with_extruct.py"),
        pages=2000,
    ),
    Contest(
        "Python's `fetch_many`",
        program("with_fetch_many.py"),
        "`requests` in threads",
        program("with_requests.py"),
    ),
    Contest("Python's `Job`", program("with_job.py"), "aiohttp", program("with_aiohttp.py")),
    Contest("Node's `Job`", program("with_job.mjs"), "Node's `fetch`", program("with_fetch.mjs")),
]


def microseconds_a_page(command: Command, base_url: str, count: int) -> float:
    listing, folder = scratch_folder() / "urls.txt", scratch_folder()
    listing.write_text("\n".join(urls(count)))
    used = measure(command(listing, folder, base_url))
    saved = [*folder.rglob("*.html")]
    if used.exit_code or len(saved) != count:
        raise SystemExit(f"{len(saved)} of {count} pages were saved:\n{used.stderr}")
    for page in saved:
        page.write_bytes(b"")  # To delete them now would slow the next run: see `scratch_folder`.
    return used.cpu / count * 1e6


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("only", nargs="?", default="", help="only the rows that have this text")
    options = parser.parse_args()
    pages, rows = sample_pages(), []
    for contest in (contest for contest in CONTESTS if options.only in contest.work):
        count, rounds = (100, 1) if options.quick else (contest.pages, 3)
        with serving(pages, contest.coding, LATENCY) as base_url:
            cost = partial(microseconds_a_page, base_url=base_url, count=count)
            contenders = {"ours": partial(cost, contest.ours), "peer": partial(cost, contest.peer)}
            ours, peer = medians(contenders, rounds).values()
        figures = [f"{ours:,.0f} µs", contest.peer_name, f"{peer:,.0f} µs", f"{ours / peer:.2f}"]
        rows.append([contest.work, *figures])
    print(
        f"User and system CPU of the whole process, with {SLOTS} tries at once that each take "
        f"{LATENCY} s. The {len(pages)} pages average {fmean(map(len, pages)) / 1000:.0f} kB.\n"
    )
    table(["Work", "CPU a page", "Peer", "The peer's", "Ratio"], rows)


if __name__ == "__main__":
    main()
