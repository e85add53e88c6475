"""Scrapy with its HTTP cache. Its user has found each shop's tier by hand, at no cost."""

from __future__ import annotations

import json
import sys
from collections.abc import AsyncIterator, Iterator
from email.utils import parsedate_to_datetime
from pathlib import Path

from peers.scrapy_settings import LOOPBACK_ONLY
from scrapy import Request, Spider
from scrapy.crawler import CrawlerProcess
from scrapy.extensions.httpcache import DummyPolicy
from scrapy.http import Response

from .schedules import FOR_A_CACHE, Visit
from .task import FIRST_DAY, SLOTS, Night, Offer, read_offer, read_sitemap, sitemap_url, write_table
from .world import SHOPS


class BySchedule(DummyPolicy):
    """HTTPCACHE_EXPIRATION_SECS is one figure for all shops, and knows no `lastmod`."""

    def is_cached_response_fresh(self, cachedresponse: Response, request: Request) -> bool:
        fetched = parsedate_to_datetime((cachedresponse.headers["Date"] or b"").decode())
        last, meta = Visit((fetched.date() - FIRST_DAY).days), request.meta
        schedule = FOR_A_CACHE[meta["schedule"]]
        return not schedule.is_due(meta["url"], last, meta["night"], meta["lastmod"])

    def is_cached_response_valid(
        self, cachedresponse: Response, response: Response, request: Request
    ) -> bool:
        return False


class Prices(Spider):
    name = "prices"
    night: Night
    offers: dict[str, Offer]

    async def start(self) -> AsyncIterator[Request]:
        for host, shop in SHOPS.items():
            url = self.night.api_url(sitemap_url(host), shop.sitemap_tier)
            yield Request(url, self.listing, meta={"dont_cache": True}, cb_kwargs={"host": host})

    def listing(self, response: Response, host: str) -> Iterator[Request]:
        meta = {"schedule": self.night.schedules[host], "night": self.night.number}
        for url, lastmod in read_sitemap(response.text).items():
            api_url = self.night.api_url(url, SHOPS[host].tier)
            yield Request(api_url, self.product, meta={**meta, "url": url, "lastmod": lastmod})

    def product(self, response: Response) -> None:
        if offer := read_offer(response.text):
            self.offers[response.meta["url"]] = offer


def main(night: Night) -> None:
    process = CrawlerProcess(
        {
            "CONCURRENT_REQUESTS": SLOTS,
            # Every request goes to the API's one domain.
            "CONCURRENT_REQUESTS_PER_DOMAIN": SLOTS,
            "DOWNLOAD_DELAY": 0,
            "HTTPCACHE_ENABLED": True,
            "HTTPCACHE_DIR": str(Path(night.folder, "cache")),
            "HTTPCACHE_POLICY": BySchedule,
            "LOG_LEVEL": "ERROR",
            **LOOPBACK_ONLY,
        }
    )
    offers: dict[str, Offer] = {}
    process.crawl(Prices, night=night, offers=offers)
    process.start()
    write_table(night.table, offers)


if __name__ == "__main__":
    main(Night(**json.loads(sys.argv[1])))
