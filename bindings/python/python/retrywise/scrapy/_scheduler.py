"""Where requests wait: outside the downloader, and inside what a JOBDIR keeps."""

from __future__ import annotations

import time
from collections import deque
from contextlib import suppress
from typing import Any

from scrapy import Request, Spider
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.utils.asyncio import CallLaterResult, call_later
from scrapy.utils.misc import build_from_crawler, load_object
from twisted.internet.defer import Deferred

from .._errors import InvalidRequest
from .._held import Held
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
        self._held: Held[Request] = Held()
        self._timer: CallLaterResult | None = None
        self._due: deque[Request] = deque()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> WaitingScheduler:
        return cls(crawler)

    def open(self, spider: Spider) -> Deferred[None] | None:
        return self._inner.open(spider) if hasattr(self._inner, "open") else None

    def close(self, reason: str) -> Deferred[None] | None:
        if self._timer:
            self._timer.cancel()
        for request, seconds in [*((it, 0.0) for it in self._due), *self._held.drain()]:
            request.meta[DUE] = time.time() + seconds
            self._put_away(request)
        self._due.clear()
        return self._inner.close(reason) if hasattr(self._inner, "close") else None

    def has_pending_requests(self) -> bool:
        return bool(self._held or self._due or self._inner.has_pending_requests())

    def enqueue_request(self, request: Request) -> bool:
        if DUE not in request.meta:
            return bool(self._inner.enqueue_request(request))
        if request.meta[DUE] is None:
            self._due.append(request)
        else:
            self._hold(request)
            self._set_timer()
        return True

    def next_request(self) -> Request | None:
        request = self._due.popleft() if self._due else self._held.pop(self._has_room)
        request = request or self._next_of_inner() or self._held.pop()
        self._set_timer()
        if request:
            request.meta.pop(DUE, None)
        return request

    def __len__(self) -> int:
        return len(self._inner) + len(self._held) + len(self._due)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def _next_of_inner(self) -> Request | None:
        while not self._held.holds_every_host:
            request: Request | None = self._inner.next_request()
            if request is None:
                break
            # One that comes from a JOBDIR may have some of its wait left.
            if request.meta.get(DUE, 0) > time.time():
                self._hold(request)
            elif not (self._held and self._divert(request)):
                return request
        return None

    def _hold(self, request: Request) -> None:
        if waiting := self._crawl.wait_of(request):
            self._held.add(request, *waiting)
        else:
            self._held.delay(request, request.meta[DUE] - time.time())

    def _divert(self, request: Request) -> bool:
        with suppress(InvalidRequest):
            return self._held.divert(request, self._crawl.new_fetch(request))
        return False

    def _has_room(self, request: Request) -> bool:
        """A host's backlog must not fill the downloader while other hosts have requests."""
        assert self._crawler.engine
        downloader = self._crawler.engine.downloader
        slot = downloader.slots.get(downloader.get_slot_key(request))
        is_a_retry = bool(request.meta.get("retry_times"))
        return is_a_retry or slot is None or len(slot.active) <= slot.concurrency

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        seconds = self._held.next_due()
        self._timer = None if seconds is None else call_later(seconds, self._release)

    def _release(self) -> None:
        # A closing engine may refuse a request. One that stays held is saved by `close`.
        if self._crawl.is_closing:
            self._timer = None
            return
        if request := self._held.pop():
            # This comes back to `enqueue_request`, and is the one public way to wake the engine.
            request.meta[DUE] = None
            assert self._crawler.engine
            self._crawler.engine.crawl(request)
        self._set_timer()

    def _put_away(self, request: Request) -> None:
        self._inner.enqueue_request(request.replace(dont_filter=True))
        if not self._crawler.settings["JOBDIR"]:
            self._crawl.set_aside(request, "pending")
