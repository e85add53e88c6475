"""Where requests wait: outside the downloader, and inside what a JOBDIR keeps."""

from __future__ import annotations

import time
from collections import deque
from typing import Any

from scrapy import Request, Spider
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.utils.asyncio import CallLaterResult, call_later
from scrapy.utils.misc import build_from_crawler, load_object
from twisted.internet.defer import Deferred

from ._crawl import DUE, Crawl

INNER_SCHEDULER = "_RETRYWISE_INNER_SCHEDULER"


class WaitingScheduler(BaseScheduler):
    """Wraps the project's scheduler, and holds the requests that have a due time.

    One that is due goes first: behind a long queue it would pass its time limit.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._crawl = Crawl.of(crawler)
        self._inner: Any = build_from_crawler(
            load_object(crawler.settings[INNER_SCHEDULER]), crawler
        )
        self._timers: dict[Request, CallLaterResult] = {}
        self._due: deque[Request] = deque()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> WaitingScheduler:
        return cls(crawler)

    def open(self, spider: Spider) -> Deferred[None] | None:
        return self._inner.open(spider) if hasattr(self._inner, "open") else None

    def close(self, reason: str) -> Deferred[None] | None:
        for timer in self._timers.values():
            timer.cancel()
        for request in (*self._due, *self._timers):
            self._put_away(request)
        self._timers.clear()
        self._due.clear()
        return self._inner.close(reason) if hasattr(self._inner, "close") else None

    def has_pending_requests(self) -> bool:
        return bool(self._timers or self._due or self._inner.has_pending_requests())

    def enqueue_request(self, request: Request) -> bool:
        if DUE not in request.meta:
            return bool(self._inner.enqueue_request(request))
        if not self._start_waiting(request):
            self._due.append(request)
        return True

    def next_request(self) -> Request | None:
        while True:
            request = self._due.popleft() if self._due else self._inner.next_request()
            if request is None:
                return None
            # One that comes from a JOBDIR may have some of its wait left.
            if not self._start_waiting(request):
                request.meta.pop(DUE, None)
                return request

    def __len__(self) -> int:
        return len(self._inner) + len(self._timers) + len(self._due)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def _start_waiting(self, request: Request) -> bool:
        left: float = request.meta.get(DUE, 0) - time.time()
        if left > 0:
            self._timers[request] = call_later(left, self._release, request)
        return left > 0

    def _release(self, request: Request) -> None:
        del self._timers[request]
        # This comes back to `enqueue_request`, and is the one public way to wake the engine.
        assert self._crawler.engine
        self._crawler.engine.crawl(request)

    def _put_away(self, request: Request) -> None:
        self._inner.enqueue_request(request.replace(dont_filter=True))
        if not self._crawler.settings["JOBDIR"]:
            self._crawl.set_aside(request, "pending")
