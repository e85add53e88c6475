"""Holds a crawler's waiting requests in front of its queue, so that they take none of its tasks.

Crawlee gives a request back uncounted only to a `ThrottlingRequestManager`, so this is one.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from crawlee import Request
from crawlee.crawlers import BasicCrawler
from crawlee.request_loaders import RequestManager, ThrottlingRequestManager
from crawlee.storage_clients.models import ProcessedRequest
from crawlee.storages import RequestQueue

from .._errors import InvalidRequest
from .._executor import Fetch, Wait
from .._held import Held

# Crawlee times each fetch from its queue, so one moves no more than this many requests.
_MOST_DIVERTED = 100
# Told that its queue is empty, Crawlee looks again only after this long,
_CRAWLERS_POLL = 0.5
# so a request that is due sooner is waited for, with a look for new ones this often.
_OWN_POLL = 0.02


def calling_crawler() -> BasicCrawler[Any] | None:
    """The running crawler whose task this is. Crawlee does not tell its HTTP client."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), BasicCrawler):
        frame = frame.f_back
    crawler = frame.f_locals["self"] if frame else None
    return crawler if getattr(crawler, "_running", False) else None


class HoldingQueue(ThrottlingRequestManager[Any]):
    """To the crawler's own queue, a held request is in progress: a stopped crawl resumes it."""

    def __init__(self, crawler: BasicCrawler[Any], new_fetch: Callable[[Request], Fetch]) -> None:
        """Takes the place of the crawler's queue until `restore`."""
        own: RequestManager | None = crawler._request_manager
        super().__init__(own, domains=[], request_manager_opener=RequestQueue.open)
        self._crawler, self._new_fetch = crawler, new_fetch
        self._throttler = own if isinstance(own, ThrottlingRequestManager) else None
        self._held: Held[Request] = Held()
        self._leaving: dict[str, tuple[Fetch, Wait]] = {}
        self._leaving_urls: list[str] = []
        self._retries: dict[str, Fetch] = {}
        self._held_goes_first = True
        crawler._request_manager = self

    async def restore(self) -> None:
        for request, _ in self._held.drain():
            await self.inner.reclaim_request(request)
        self._crawler._request_manager = self.inner

    def expect(self, request: Request, fetch: Fetch, wait: Wait) -> None:
        """Notes why the crawler is about to give this request back."""
        self._leaving[request.unique_key] = fetch, wait
        self._leaving_urls.append(request.url)

    def take_retry(self, request: Request) -> Fetch | None:
        return self._retries.pop(request.unique_key, None)

    async def reclaim_request(
        self, request: Request, *, forefront: bool = False
    ) -> ProcessedRequest | None:
        if (leaving := self._leaving.pop(request.unique_key, None)) is None:
            return await super().reclaim_request(request, forefront=forefront)
        self._leaving_urls.remove(request.url)
        self._held.add(request, *leaving)
        if leaving[0].tries:
            self._retries[request.unique_key] = leaving[0]
        return None

    async def fetch_next_request(self) -> Request | None:
        # A host's backlog takes turns with the other hosts' requests.
        self._held_goes_first = not self._held_goes_first
        request = self._held.pop() if self._held_goes_first else None
        return request or await self._next_of_inner() or self._held.pop()

    async def is_empty(self) -> bool:
        for _ in range(round(_CRAWLERS_POLL / _OWN_POLL)):
            if self._held.is_ready() or not (
                self._held.holds_every_host or await super().is_empty()
            ):
                return False
            if (due := self._held.next_due()) is None or due > _CRAWLERS_POLL:
                break
            await asyncio.sleep(min(due, _OWN_POLL))
        return not self._held.is_ready()

    async def purge(self) -> None:
        list(self._held.drain())
        self._retries.clear()
        await super().purge()

    def is_throttled(self, url: str) -> bool:
        is_throttled = self._throttler is not None and self._throttler.is_throttled(url)
        return is_throttled or url in self._leaving_urls

    def record_domain_delay(self, url: str, *, retry_after: timedelta | None = None) -> bool:
        throttler = self._throttler
        return throttler is not None and throttler.record_domain_delay(url, retry_after=retry_after)

    def set_crawl_delay(self, url: str, delay_seconds: int) -> None:
        if self._throttler:
            self._throttler.set_crawl_delay(url, delay_seconds)

    async def _next_of_inner(self) -> Request | None:
        for _ in range(0 if self._held.holds_every_host else _MOST_DIVERTED):
            request = await super().fetch_next_request()
            if request is None or not (self._held and self._divert(request)):
                return request
        return None

    def _divert(self, request: Request) -> bool:
        with suppress(InvalidRequest):
            return self._held.divert(request, self._new_fetch(request))
        return False
