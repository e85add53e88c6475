"""The work and the knowledge that every price monitor is given."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

SLOTS = 10
FIRST_DAY = date(2027, 3, 1)
WALL_TEXT = "Our systems have noticed unusual traffic"
WITHDRAWN_TEXT = "This product is no longer available"
BLOCKED = 422


class Tier(NamedTuple):
    credits: int
    """ZenRows' price."""
    seconds: int
    js_render: bool = False
    premium_proxy: bool = False


TIERS = PLAIN, BROWSER, PREMIUM, BOTH = (
    Tier(1, 2),
    Tier(5, 6, js_render=True),
    Tier(10, 4, premium_proxy=True),
    Tier(25, 10, js_render=True, premium_proxy=True),
)


class Offer(NamedTuple):
    cents: int | None
    """None while it is sold out."""
    availability: str


@dataclass(frozen=True)
class Night:
    """Write the table of these shops' offers. The folder still holds what last night left."""

    number: int
    base_url: str
    key: str
    folder: str
    schedules: dict[str, str]
    """For each shop, the name of a peer's schedule."""

    @property
    def table(self) -> Path:
        return Path(self.folder, "prices.csv")

    def api_url(self, url: str, tier: Tier) -> str:
        options = {name: "true" for name in ("js_render", "premium_proxy") if getattr(tier, name)}
        return f"{self.base_url}?{urlencode({'apikey': self.key, 'url': url, **options})}"


def date_of(night: int) -> date:
    return FIRST_DAY + timedelta(night)


def sitemap_url(host: str) -> str:
    return f"https://{host}/sitemap.xml"


def read_sitemap(xml: str) -> dict[str, str]:
    """Each URL's `lastmod`, which may be empty."""
    return dict(re.findall(r"<loc>(.*?)</loc>(?:<lastmod>(.*?)</lastmod>)?", xml))


def read_offer(html: str) -> Offer | None:
    if not (script := re.search(r'<script type="application/ld\+json">(.*?)</script>', html)):
        return None
    offer = json.loads(script[1])["offers"]
    return Offer(_cents(offer.get("price", "")), offer["availability"].rpartition("/")[2])


def write_table(file: Path, offers: Mapping[str, Offer]) -> None:
    with file.open("w", newline="") as out:
        table = csv.writer(out)
        table.writerow(["url", "price", "availability"])
        for url, (cents, availability) in offers.items():
            table.writerow([url, "" if cents is None else cents / 100, availability])


def read_table(file: Path) -> dict[str, Offer]:
    """A row that is marked as missing says the same as no row."""
    with file.open(newline="", encoding="utf-8-sig") as table:
        return {
            row["url"]: Offer(_cents(row["price"]), row["availability"])
            for row in csv.DictReader(table)
            if row.get("missing") != "true"
        }


def _cents(price: str) -> int | None:
    return round(100 * float(price)) if price else None
