"""Real pages, the bill and time over two days of the `bad-day` scenario, beside the peers."""

from __future__ import annotations

import json
import re
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode

from bill_clients.day import AUTO, CONCURRENCY, PAGE_TEXT, PARAMS, TIERS, TIMEOUT, Day, host_of
from bill_plot import Bar, plot
from rig import KEY, RETRYWISE, ROOT, Usage, arguments, gateway, measure, sandbox, table

SCENARIO = "bad-day"
LATENCY_MS = 500
"""Holds each client to 40 tries a second, so that all can share two cores."""
URLS_A_DAY = 1000
NEW_SHARE = 0.2
"""Of the second day's list. As many of the first day's URLs have left it."""
REAL_PAGE = re.compile(rf"{PAGE_TEXT} for <code>(.*?)</code>.*</html>", re.DOTALL)
PLOT = ROOT / "docs/images/bill.svg"
POLICY = [f"--expect-text={PAGE_TEXT}", f"--concurrency={CONCURRENCY}", f"--timeout={TIMEOUT}"]


def run(day: Day, tier: dict[str, str] | None = None) -> Usage:
    listing = Path(day.folder).with_suffix(".txt")
    listing.write_text("\n".join(day.urls))
    flags = [f"--param={name}={value}" for name, value in (PARAMS | (tier or {})).items()]
    flags += [*POLICY, f"--base-url={day.base_url}", *([] if tier else ["--escalate"])]
    return measure([RETRYWISE, "run", listing, "--out", day.folder, "--quiet", *flags])


def python(module: str, day: Day, flag: str = "") -> Usage:
    day.pages.mkdir(parents=True, exist_ok=True)
    work = Path(day.folder).with_suffix(".json")
    work.write_text(json.dumps(asdict(day)))
    return measure([sys.executable, "-m", f"bill_clients.{module}", work, flag])


def through_the_gateway(day: Day) -> Usage:
    with gateway(day.base_url, *POLICY, "--escalate", cache=day.cache) as served:
        return python("plain", replace(day, base_url=served.base_url))


@dataclass(frozen=True)
class Client:
    name: str
    work: Callable[[Day], Usage]

    @property
    def is_ours(self) -> bool:
        return "retrywise" in self.name


CLIENTS = {
    "The client chooses the tier": [
        Client("retrywise run", run),
        Client("retrywise gateway", through_the_gateway),
        Client("retrywise in Python", partial(python, "with_retrywise")),
        Client("tenacity, tier kept per host", partial(python, "with_tenacity", flag="--remember")),
        Client("tenacity", partial(python, "with_tenacity")),
        Client("Crawlee", partial(python, "with_crawlee")),
        Client("Scrapy", partial(python, "with_scrapy")),
    ],
    "The API chooses (mode=auto)": [
        Client("retrywise run", partial(run, tier=AUTO)),
        Client("Scrapy", partial(python, "with_scrapy", flag="--auto")),
        Client("zenrows", partial(python, "with_zenrows")),
    ],
}


@dataclass(frozen=True)
class Result:
    """One client's day. All but `pages` is from the sandbox's bill."""

    pages: int
    credits: int
    junk_credits: int
    tries: int
    seconds: float


def real_pages(day: Day) -> int:
    """How many of the day's URLs have their own whole page on disk."""
    files = (file for file in day.pages.rglob("*") if file.is_file())
    found = (REAL_PAGE.search(file.read_text()) for file in files)
    return len({page[1] for page in found if page} & set(day.urls))


def results(client: Client, lists: list[list[str]]) -> list[Result]:
    days = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        sandbox(SCENARIO, latency=f"{LATENCY_MS}ms", slots=CONCURRENCY) as api,
    ):
        for urls in lists:
            api.reset()
            day = Day(urls, api.base_url, KEY, f"{scratch}/work")
            usage = client.work(day)
            bill = api.bill()
            # With 1, `run` says that it lost some pages, which the table shows.
            if usage.exit_code > 1 or "Traceback" in usage.stderr or not bill["tries"]:
                raise SystemExit(f"{client.name} did not do the job:\n{usage.stderr}")
            figures = (bill[name] for name in ("credits", "junk_credits", "tries", "seconds"))
            days.append(Result(real_pages(day), *figures))
    return days


def least_bills(lists: list[list[str]]) -> list[int]:
    """Each day's new pages, at the price of the cheapest tier that gets a page of their host."""
    with sandbox(SCENARIO, latency="0") as api:

        def price(url: str, tier: dict[str, str]) -> int | None:
            api.reset()
            with suppress(HTTPError):
                api.get(f"/v1/?{urlencode({'apikey': KEY, 'url': url, **tier})}")
            bill = api.bill()
            return int(bill["credits"]) if bill["pages"] else None

        samples = {host_of(url): url for urls in lists for url in urls}
        prices = {
            host: min(filter(None, (price(url, tier) for tier in TIERS)))
            for host, url in samples.items()
        }
    new = [set(urls).difference(*lists[:day]) for day, urls in enumerate(lists)]
    return [sum(prices[host_of(url)] for url in urls) for urls in new]


def two_lists(length: int) -> list[list[str]]:
    new = round(length * NEW_SHARE)
    with sandbox(SCENARIO) as api:
        urls = api.urls(length + new)
    return [urls[:length], urls[new:]]


def row(name: str, days: list[Result], least: int) -> list[str]:
    return [
        name,
        f"{sum(day.pages for day in days):,}",
        " + ".join(f"{day.credits:,}" for day in days),
        f"{sum(day.credits for day in days) / least:.2f}",
        f"{sum(day.junk_credits for day in days):,}",
        f"{sum(day.tries for day in days):,}",
        " + ".join(f"{day.seconds:.0f}" for day in days),
    ]


def bar(client: Client, days: list[Result]) -> Bar:
    pages, seconds = sum(day.pages for day in days), sum(day.seconds for day in days)
    return Bar(client.name, client.is_ours, pages, [day.credits for day in days], seconds)


def main() -> None:
    quick = arguments(__doc__).parse_args().quick
    lists = two_lists(20 if quick else URLS_A_DAY)
    wanted, least = sum(map(len, lists)), least_bills(lists)
    clients = [client for group in CLIENTS.values() for client in group]
    with ThreadPoolExecutor(len(clients)) as pool:
        days = dict(zip(clients, pool.map(partial(results, lists=lists), clients), strict=True))

    bills = " + ".join(f"{credits:,}" for credits in least)
    rows = [["The least possible", f"{wanted:,}", bills, "1.00", "0", "", ""]]
    for title, group in CLIENTS.items():
        rows.append([f"**{title}**", *[""] * 6])
        rows += [row(client.name, days[client], sum(least)) for client in group]
    print(
        f"Two days of `{SCENARIO}`, with {len(lists[0]):,} URLs each; {NEW_SHARE:.0%} of the second"
        f" day's are new. Every client has {CONCURRENCY} slots and a sandbox of its own, where a"
        f" try takes {LATENCY_MS} ms. They run side by side. A sum is day 1 + day 2.\n"
    )
    heading = ["Client", "Real pages", "Credits", "Times the least", "Credits for junk", "Tries"]
    table([*heading, "Seconds"], rows)
    if not quick:
        bars = {title: [bar(it, days[it]) for it in group] for title, group in CLIENTS.items()}
        PLOT.write_text(plot(bars, wanted, sum(least)))


if __name__ == "__main__":
    main()
