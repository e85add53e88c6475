"""Takes a list's file, a folder, a base URL and a number of slots."""

import os
import sys
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import extruct  # type: ignore[import-untyped,import-not-found,unused-ignore]
from peers.scrapy_settings import LOOPBACK_ONLY
from scrapy import Request, Spider
from scrapy.crawler import CrawlerProcess
from scrapy.http import Response

listing, folder, base_url, slots = sys.argv[1:]


class Products(Spider):
    name = "products"

    async def start(self) -> AsyncIterator[Request]:
        for number, url in enumerate(Path(listing).read_text().split()):
            query = urlencode({"apikey": os.environ["ZENROWS_API_KEY"], "url": url})
            yield Request(f"{base_url}?{query}", self.read, cb_kwargs={"number": number})

    def read(self, response: Response, number: int) -> Iterator[dict[str, Any]]:
        Path(folder, f"{number}.html").write_bytes(response.body)
        syntaxes = ["json-ld", "microdata", "opengraph"]
        found = extruct.extract(response.body, syntaxes=syntaxes, uniform=True, errors="ignore")
        items = (item for syntax in syntaxes for item in found.get(syntax, []))
        products = (item for item in items if "product" in str(item.get("@type")).lower())
        product: dict[str, Any] = next(products, {})
        offers = product.get("offers") or {}
        offer = offers[0] if isinstance(offers, list) else offers
        yield {name: product.get(name) for name in ("sku", "name")} | {
            name: offer.get(name) for name in ("price", "priceCurrency", "availability")
        }


process = CrawlerProcess(
    {
        "CONCURRENT_REQUESTS": int(slots),
        "CONCURRENT_REQUESTS_PER_DOMAIN": int(slots),
        "DOWNLOAD_DELAY": 0,
        "FEEDS": {Path(folder, "products.jsonl"): {"format": "jsonlines"}},
        "LOG_LEVEL": "ERROR",
        **LOOPBACK_ONLY,
    }
)
process.crawl(Products)
process.start()
