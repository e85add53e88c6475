"""A careful user's own loop. It keeps each host's tier, and climbs only past a block or a shell."""

from __future__ import annotations

import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import urllib3

from .schedules import FOR_A_LOOP, Visit
from .task import (
    BLOCKED,
    SLOTS,
    TIERS,
    WALL_TEXT,
    Night,
    Offer,
    read_offer,
    read_sitemap,
    sitemap_url,
    write_table,
)


@dataclass
class Memory:
    tiers: dict[str, int] = field(default_factory=dict)
    """By host. A sitemap has its own, since it needs no browser."""
    visits: dict[str, Visit] = field(default_factory=dict)
    offers: dict[str, Offer | None] = field(default_factory=dict)


def main(night: Night) -> None:
    saved = Path(night.folder, "memory.pickle")
    memory: Memory = pickle.loads(saved.read_bytes()) if saved.exists() else Memory()
    http = urllib3.PoolManager(maxsize=SLOTS)

    def get(url: str, kind: str) -> str:
        for tier in range(memory.tiers.get(kind, 0), len(TIERS)):
            answer = http.request("GET", night.api_url(url, TIERS[tier]))
            body = answer.data.decode()
            if not (answer.status == BLOCKED or WALL_TEXT in body or 'id="app"></div>' in body):
                memory.tiers[kind] = tier
                return body
        raise SystemExit(f"no tier gets {url}")

    def listing(host: str) -> dict[str, str]:
        lastmods = read_sitemap(get(sitemap_url(host), sitemap_url(host)))
        # Its products will need at least the tier that its sitemap did.
        memory.tiers.setdefault(host, memory.tiers[sitemap_url(host)])
        return lastmods

    def visit(host: str, url: str, lastmod: str) -> None:
        schedule, last = FOR_A_LOOP[night.schedules[host]], memory.visits.get(url)
        if last and not schedule.is_due(url, last, night.number, lastmod):
            return
        offer = read_offer(get(url, host))
        interval = schedule.next_interval(last.interval, offer != memory.offers[url]) if last else 1
        memory.visits[url], memory.offers[url] = Visit(night.number, interval), offer

    with ThreadPoolExecutor(SLOTS) as pool:
        listings = dict(zip(night.schedules, pool.map(listing, night.schedules), strict=True))
        listed = [(host, *entry) for host in listings for entry in listings[host].items()]
        list(pool.map(lambda entry: visit(*entry), listed))
    write_table(night.table, {url: offer for _, url, _ in listed if (offer := memory.offers[url])})
    saved.write_bytes(pickle.dumps(memory))


if __name__ == "__main__":
    main(Night(**json.loads(sys.argv[1])))
