"""Sends a request that must wait out of the downloader. What to retry was decided in the core."""

from __future__ import annotations

import time
from contextlib import suppress

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.retry import RetryMiddleware as StockRetryMiddleware
from scrapy.exceptions import IgnoreRequest, NotConfigured
from scrapy.http import Response
from scrapy.utils.asyncio import sleep
from scrapy.utils.httpobj import urlparse_cached
from scrapy.utils.python import global_object_name
from scrapy.utils.response import response_status_message

from ._crawl import DUE, NOT_HTTP, REPORT, Crawl, Refused
from ._handler import LONGEST_SLEEP, MustWait, hide_chosen_handler, restore_chosen_handler
from ._settings import logger

_KEPT_FROM_CACHE = "_retrywise_kept_from_cache"


class RetryMiddleware:
    """Stands where the stock middleware did, so that the others see failed tries as before."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawl = Crawl.of(crawler)
        # What is not for the web, such as S3 and FTP, keeps Scrapy's own retries.
        self._stock: StockRetryMiddleware | None = None
        with suppress(NotConfigured):
            self._stock = StockRetryMiddleware.from_crawler(crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> RetryMiddleware:
        return cls(crawler)

    def process_response(self, request: Request, response: Response) -> Request | Response:
        if self._stock and request.meta.get(NOT_HTTP):
            return self._stock.process_response(request, response)
        return self._retry(request, response_status_message(response.status)) or response

    def process_exception(
        self, request: Request, exception: Exception
    ) -> Request | Response | None:
        if self._stock and request.meta.get(NOT_HTTP):
            return self._stock.process_exception(request, exception)
        return self._retry(request, global_object_name(type(exception)))

    def _retry(self, request: Request, why: str) -> Request | None:
        if not self._crawl.will_retry(request):
            return None
        retry, fetch = self._crawl.hold(request), self._crawl.running[request].fetch
        assert fetch
        if retry.meta.pop(_KEPT_FROM_CACHE, False):
            del retry.meta["dont_cache"]
        # A try with no wait after it is followed by a fallback, which is not a retry.
        if (wait := fetch.report().tries[-1].wait) is not None:
            retry.meta["retry_times"] = request.meta.get("retry_times", 0) + 1
            self._crawl.count("retry/count")
            self._crawl.count(f"retry/reason_count/{why}")
            logger.debug("Retrying %s in %.2f s: %s", self._crawl.shown(request), wait, why)
        return retry


class HoldMiddleware:
    """Stands next to the downloader, so that no other middleware takes a wait for a failure."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._crawl = crawler, Crawl.of(crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> HoldMiddleware:
        return cls(crawler)

    async def process_request(self, request: Request) -> None:
        request.meta.pop(REPORT, None)
        request.meta.pop(NOT_HTTP, None)
        if urlparse_cached(request).scheme not in ("http", "https"):
            request.meta[NOT_HTTP] = True
        else:
            hide_chosen_handler(request)
        # Here, since in its download slot it would sit out Scrapy's delay for nothing.
        if self._crawl.is_refused_unsent(request):
            raise Refused(self._crawl.end(request, self._crawl.fetch_for(request)))
        # Only `engine.download`, as for robots.txt and media, brings this past the scheduler.
        if (due := request.meta.pop(DUE, None)) is None:
            return
        assert self._crawler.engine
        downloader = self._crawler.engine.downloader
        # It counts as a download while it sleeps, so the limit, if any, makes room for another.
        room = min(1, downloader.total_concurrency)
        downloader.total_concurrency += room
        try:
            while (left := due - time.time()) > 0 and not self._crawl.is_closing:
                await sleep(min(left, LONGEST_SLEEP))
        finally:
            downloader.total_concurrency -= room
        if self._crawl.is_closing:
            self._crawl.set_aside(request, "pending")
            raise IgnoreRequest("the spider is closing")

    def process_response(self, request: Request, response: Response) -> Response:
        restore_chosen_handler(request)
        self._crawl.note_redirect(request, response)
        if self._crawl.will_retry(request) and not request.meta.get("dont_cache"):
            # The HTTP cache would keep this answer, and give it to the retry.
            request.meta.update({"dont_cache": True, _KEPT_FROM_CACHE: True})
        return response

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        restore_chosen_handler(request)
        if not isinstance(exception, MustWait):
            return None
        self._crawl.count("retrywise/held")
        return self._crawl.hold(request)
