"""Scrapy with its cache and AutoThrottle.

It has no tiers, so the callback climbs them; or with `--auto` the API chooses.
"""

import sys
from collections.abc import AsyncIterator, Iterator

from scrapy import Request, Spider
from scrapy.crawler import CrawlerProcess
from scrapy.http import Response

from .day import (
    AUTO,
    BLOCKED,
    CONCURRENCY,
    PEER_RETRIES,
    TIERS,
    TIMEOUT,
    TRANSIENT,
    Day,
    host_of,
    is_real,
)


class Climber(Spider):
    name = "climber"
    day: Day
    tiers: list[dict[str, str]]

    async def start(self) -> AsyncIterator[Request]:
        for url in self.day.urls:
            yield self.request(url, 0)

    def request(self, url: str, tier: int) -> Request:
        return Request(
            self.day.api_url(url, self.tiers[tier]),
            self.save,
            cb_kwargs={"url": url, "tier": tier},
            # Throttle each site, and not the API as a whole.
            meta={"download_slot": host_of(url)},
        )

    def save(self, response: Response, url: str, tier: int) -> Iterator[Request]:
        if is_real(response.body):
            self.day.page(url).write_bytes(response.body)
        elif tier + 1 < len(self.tiers):
            yield self.request(url, tier + 1)


def main(day: Day, tiers: list[dict[str, str]]) -> None:
    process = CrawlerProcess(
        {
            "RETRY_TIMES": PEER_RETRIES,
            "DOWNLOAD_TIMEOUT": TIMEOUT,
            "CONCURRENT_REQUESTS": CONCURRENCY,
            "CONCURRENT_REQUESTS_PER_DOMAIN": CONCURRENCY,
            "HTTPERROR_ALLOWED_CODES": [BLOCKED],
            "HTTPCACHE_ENABLED": True,
            "HTTPCACHE_DIR": str(day.cache),
            "HTTPCACHE_IGNORE_HTTP_CODES": TRANSIENT,
            # Without it, the limited site's last pages use up their retries.
            "AUTOTHROTTLE_ENABLED": True,
            # The defaults, 5 s and one try at a time for a site, would leave slots idle.
            "AUTOTHROTTLE_START_DELAY": 0,
            "AUTOTHROTTLE_TARGET_CONCURRENCY": 4,
            "LOG_LEVEL": "CRITICAL",
            "ROBOTSTXT_OBEY": False,
            "TELNETCONSOLE_ENABLED": False,
            "REMOTE_CONTROL_ENABLED": False,
            # The cookie middleware would fetch the public suffix list.
            "COOKIES_ENABLED": False,
        }
    )
    process.crawl(Climber, day=day, tiers=tiers)
    process.start()


if __name__ == "__main__":
    main(Day.from_command_line(), [AUTO] if "--auto" in sys.argv else TIERS)
