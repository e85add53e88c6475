"""Crawlee with tiered proxies, per-site throttling, and a request queue that it keeps on disk."""

import asyncio
import logging
from datetime import timedelta
from typing import Any
from unittest.mock import patch

from crawlee import ConcurrencySettings, Request, service_locator
from crawlee._utils.public_suffix import PUBLIC_SUFFIX_LIST_SNAPSHOT, PublicSuffixList
from crawlee.configuration import Configuration
from crawlee.crawlers import HttpCrawler, HttpCrawlingContext
from crawlee.errors import SessionError
from crawlee.http_clients import HttpCrawlingResult, ImpitHttpClient
from crawlee.proxy_configuration import ProxyConfiguration, ProxyInfo
from crawlee.request_loaders import ThrottlingRequestManager
from crawlee.storages import RequestQueue

from .day import BLOCKED, CONCURRENCY, PEER_RETRIES, TIERS, TIMEOUT, TRANSIENT, Day, is_real


class ThroughTheApi(ImpitHttpClient):
    """Asks the API for the page, at the tier of the proxy that Crawlee chose."""

    def __init__(self, day: Day) -> None:
        super().__init__()
        self.day = day

    async def crawl(
        self, request: Request, *, proxy_info: ProxyInfo | None = None, **options: Any
    ) -> HttpCrawlingResult:
        assert proxy_info
        assert proxy_info.proxy_tier is not None
        url = self.day.api_url(request.url, TIERS[proxy_info.proxy_tier])
        result = await super().crawl(Request.from_url(url), **options)
        if result.http_response.status_code in TRANSIENT:
            # Or Crawlee would hold an outage or a rate limit against the tier, and climb.
            request.crawlee_data.last_proxy_tier = None
        return result


async def main(day: Day) -> None:
    async def save(context: HttpCrawlingContext) -> None:
        body = await context.http_response.read()
        if not is_real(body):
            raise SessionError("blocked")
        day.page(context.request.url).write_bytes(body)

    storage = Configuration(storage_dir=str(day.cache), purge_on_start=False)
    service_locator.set_configuration(storage)
    crawler = HttpCrawler(
        request_handler=save,
        request_manager=ThrottlingRequestManager(
            await RequestQueue.open(),
            # Only Crawlee is told which site has the limit. With all listed, it is slower.
            domains=["limited.test"],
            request_manager_opener=RequestQueue.open,
        ),
        http_client=ThroughTheApi(day),
        # Only their tiers are used.
        proxy_configuration=ProxyConfiguration(tiered_proxy_urls=[[day.base_url] for _ in TIERS]),
        ignore_http_error_status_codes=[BLOCKED],
        max_request_retries=PEER_RETRIES,
        # HttpCrawler passes this on to its base class, though its annotations leave it out.
        navigation_timeout=timedelta(seconds=TIMEOUT),  # type: ignore[call-arg]
        # Fixed, or it would start lower and scale with the machine's load.
        concurrency_settings=ConcurrencySettings(
            min_concurrency=CONCURRENCY,
            max_concurrency=CONCURRENCY,
            desired_concurrency=CONCURRENCY,
        ),
        configure_logging=False,
    )
    await crawler.run(day.urls)


if __name__ == "__main__":
    logging.disable(logging.ERROR)
    # Crawlee has no setting that stops it from downloading the public suffix list.
    bundled = PUBLIC_SUFFIX_LIST_SNAPSHOT.read_text(encoding="utf-8")
    with patch.object(PublicSuffixList, "_download_list", return_value=bundled):
        asyncio.run(main(Day.from_command_line()))
