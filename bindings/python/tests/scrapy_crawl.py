"""Runs one crawl, described as JSON on stdin, and writes what its spider saw to `seen.json`."""

import json
import socket
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from scrapy import Request, Spider, signals
from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler
from scrapy.crawler import AsyncCrawlerProcess, CrawlerProcess
from scrapy.downloadermiddlewares import cookies
from scrapy.http import HtmlResponse, Response
from tldextract import TLDExtract
from twisted.python.failure import Failure

QUIET = {
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "ROBOTSTXT_OBEY": False,
    "COOKIES_ENABLED": False,
}


class Recorder(Spider):
    name = "recorder"

    def __init__(self, plan: dict[str, Any]) -> None:
        super().__init__()
        self.plan = plan
        self.allowed_domains = plan["settings"].get("ALLOWED_DOMAINS", [])
        self.pages: list[dict[str, Any]] = []
        self.errors: list[dict[str, Any]] = []

    async def start(self) -> AsyncIterator[Request]:
        for each in self.plan["requests"]:
            if self.settings["LAZY_START"] and self.crawler.engine.needs_backout():
                await self.crawler.signals.wait_for(signals.scheduler_empty)
            self.crawler.stats.inc_value("started")
            yield Request(**({"url": each} if isinstance(each, str) else each), errback=self.failed)

    def parse(self, response: Response, **_: Any) -> Any:
        retries = response.meta.get("retry_times", 0)
        slot = response.meta.get("download_slot")
        self.pages.append({"url": response.url, "retries": retries, "slot": slot})
        self.pages[-1]["body"] = response.body[:100].decode("latin-1")
        if isinstance(response, HtmlResponse):
            yield from response.follow_all(css="a.next", errback=self.failed)

    def failed(self, failure: Failure) -> None:
        request = failure.request  # type: ignore[attr-defined]
        report = request.meta.get("retrywise_report")
        self.logger.info("%s %s", request.meta, failure.getTraceback())
        if response := getattr(failure.value, "response", None):
            self.logger.info("%s %s", response.headers, response.body)
        self.errors.append(
            {
                "url": request.url,
                "type": type(failure.value).__name__,
                "reason": report and report.reason,
                "failure": report and report.tries and report.tries[-1].failure,
                "body": response and response.body[:100].decode("latin-1"),
            }
        )

    def closed(self, reason: str) -> None:
        assert self.crawler.stats
        stats = self.crawler.stats.get_stats()
        seen = {"pages": self.pages, "errors": self.errors, "closed": reason, "stats": stats}
        Path("seen.json").write_text(json.dumps(seen, default=str))


class Offline:
    """A download handler that opens no connection. It answers 503, and then with the URL."""

    lazy = True
    statuses = iter([503, 200])

    async def download_request(self, request: Request) -> Response:
        return Response(request.url, status=next(self.statuses), body=request.url.encode())

    async def close(self) -> None:
        pass


class Marking(HTTP11DownloadHandler):
    """A download handler whose requests can be told from those of the stock one."""

    async def download_request(self, request: Request) -> Response:
        marked = request.copy()
        marked.headers["X-Handler"] = "mine"
        return await super().download_request(marked)


def loopback_only(event: str, arguments: Any) -> None:
    if event in ("socket.getaddrinfo", "socket.gethostbyname") and arguments[0] != "127.0.0.1":
        raise socket.gaierror(socket.EAI_NONAME, "no such name")


if __name__ == "__main__":
    sys.addaudithook(loopback_only)
    # The cookie middleware would fetch the public suffix list.
    cookies._split_domain = TLDExtract(suffix_list_urls=(), cache_dir=None)
    plan = json.load(sys.stdin)
    has_reactor = plan["settings"].get("TWISTED_REACTOR_ENABLED", True)
    process = (CrawlerProcess if has_reactor else AsyncCrawlerProcess)(
        {**QUIET, **plan["settings"]}
    )
    process.crawl(Recorder, plan)
    process.start()
