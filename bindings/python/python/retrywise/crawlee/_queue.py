"""Stands in front of a crawler's queue, and hands out its requests as the core chooses.

Crawlee gives a request back uncounted only to a `ThrottlingRequestManager`, so this is one.
"""

from __future__ import annotations

import asyncio
import inspect
import itertools
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from crawlee import Request
from crawlee.crawlers import BasicCrawler
from crawlee.request_loaders import RequestManager, ThrottlingRequestManager
from crawlee.storage_clients._file_system import FileSystemRequestQueueClient
from crawlee.storage_clients._memory import MemoryRequestQueueClient
from crawlee.storage_clients.models import AddRequestsResponse, ProcessedRequest
from crawlee.storages import RequestQueue

from .._executor import Executor, Fetch
from .._frontier import READ_AT_ONCE, Entry, Frontier

# Any other queue may be shared, or give a request out again once it has been held for long.
_LOCAL = FileSystemRequestQueueClient, MemoryRequestQueueClient


def calling_crawler() -> BasicCrawler[Any] | None:
    """The running crawler whose task this is. Crawlee does not tell its HTTP client."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), BasicCrawler):
        frame = frame.f_back
    crawler = frame.f_locals["self"] if frame else None
    return crawler if getattr(crawler, "_running", False) else None


class HoldingQueue(ThrottlingRequestManager[Any]):
    """To the crawler's own queue, a held request is in progress: a killed crawl resumes it."""

    def __init__(
        self, crawler: BasicCrawler[Any], executor: Executor, frontier: Frontier[Request]
    ) -> None:
        """Takes the place of the crawler's queue until `restore`."""
        own: RequestManager | None = crawler._request_manager
        super().__init__(own, domains=[], request_manager_opener=RequestQueue.open)
        self._crawler, self._executor, self._frontier = crawler, executor, frontier
        self._throttler = own if isinstance(own, ThrottlingRequestManager) else None
        # The keys of all that have been read and are not yet handled.
        self._held: set[str] = set()
        self._ready: Entry[Request] | None = None
        self._choosing = asyncio.Lock()
        self._running: dict[str, Entry[Request]] = {}
        self._serial = itertools.count()
        self._timer: asyncio.TimerHandle | None = None
        # Crawlee does not mark a request that was added at the forefront, so its adding is watched.
        self._forefront: dict[str, int] = {}
        self._local: Any = own._client if isinstance(own, RequestQueue) else None
        if isinstance(self._local, _LOCAL) and "add_batch_of_requests" not in vars(self._local):
            vars(self._local)["add_batch_of_requests"] = self._add_batch
        else:
            self._local = None
        crawler._request_manager = self

    async def restore(self) -> None:
        self._wake_in(None)
        if self._local:
            del self._local.add_batch_of_requests
        self._crawler._request_manager = self.inner
        entries, waiting = self._frontier.entries.values(), self._held - self._running.keys()
        if isinstance(self._local, FileSystemRequestQueueClient):
            # Reclaiming rewrites a file, which is too slow for thousands that have not changed.
            changed = {each.request.unique_key for each in entries if each.fetch}
            self._local._state.current_value.in_progress_requests -= waiting - changed
            self._local._request_cache_needs_refresh, self._local._is_empty_cache = True, None
            waiting &= changed
        for entry in reversed(entries):
            if entry.request.unique_key in waiting:
                await self.inner.reclaim_request(entry.request, forefront=True)

    def fetch_for(self, request: Request) -> Fetch:
        if request.unique_key not in self._running:  # Its task began before we were in place.
            self._held.add(request.unique_key)
            self._running[request.unique_key] = self._frontier.start(request)
        return self._frontier.prepare(self._running[request.unique_key])

    def end(self, request: Request) -> None:
        self._frontier.take_back(self._running.pop(request.unique_key))
        if (halt := self._frontier.core.halt) and not self._crawler._unexpected_stop:
            self._crawler.stop(f"The crawl stops: {halt[1]}.")
        self._wake_in(0)

    async def is_empty(self) -> bool:
        async with self._choosing:
            await self._choose()
        return self._ready is None

    async def is_finished(self) -> bool:
        return not self._held and await super().is_finished()

    async def fetch_next_request(self) -> Request | None:
        if await self.is_empty() or (entry := self._ready) is None:
            return None
        self._running[entry.request.unique_key], self._ready = entry, None
        return entry.request

    async def reclaim_request(
        self, request: Request, *, forefront: bool = False
    ) -> ProcessedRequest | None:
        entry = self._running.get(request.unique_key)
        if entry and entry.has_left:
            self._frontier.take_back(self._running.pop(request.unique_key))
            return None
        self._forget(request)
        self._held.discard(request.unique_key)
        return await super().reclaim_request(request, forefront=forefront)

    async def mark_request_as_handled(self, request: Request) -> ProcessedRequest | None:
        self._forget(request)
        handled = await super().mark_request_as_handled(request)
        self._held.discard(request.unique_key)
        return handled

    async def purge(self) -> None:
        self._held.clear()
        await super().purge()

    def is_throttled(self, url: str) -> bool:
        if self._throttler and self._throttler.is_throttled(url):
            return True
        return any(each.request.url == url and each.has_left for each in self._running.values())

    def record_domain_delay(self, url: str, *, retry_after: timedelta | None = None) -> bool:
        throttler = self._throttler
        return throttler is not None and throttler.record_domain_delay(url, retry_after=retry_after)

    def set_crawl_delay(self, url: str, delay_seconds: int) -> None:
        if self._throttler:
            self._throttler.set_crawl_delay(url, delay_seconds)

    async def _choose(self) -> None:
        """Does as the core says, until a request is ready or there is a wait."""
        core, may_read = self._frontier.core, True
        while self._forefront and len(self._held) < core.MOST_HELD:
            await self._read()
        slots = min(
            self._crawler._autoscaled_pool.desired_concurrency, self._executor.usage().slots
        )
        for reads in itertools.count():
            if self._ready:
                return
            is_listed = reads < READ_AT_ONCE and self._may_read_ahead()
            task, key, seconds = core.next(slots, may_read, is_listed)
            if task == "wait" or (task == "read" and reads > 2 * READ_AT_ONCE):
                return self._wake_in(seconds if task == "wait" else 0)
            if task == "read":
                may_read = await self._read()
            elif (entry := self._frontier.entries[key]).request.unique_key in self._held:
                self._ready = entry
            else:  # The queue has been purged.
                self._frontier.forget(entry)

    def _may_read_ahead(self) -> bool:
        """A crawl with a limit should spend it on the front of its queue."""
        most, done = self._crawler._max_requests_per_crawl, self._crawler.statistics.state
        return bool(self._local) and (most is None or len(self._held) + done.requests_total < most)

    async def _read(self) -> bool:
        request = None if await super().is_empty() else await super().fetch_next_request()
        order = self._forefront.pop(request.unique_key, None) if request else None
        if order is None:
            self._forefront.clear()
        if request and request.unique_key not in self._held:
            self._held.add(request.unique_key)
            self._frontier.add(request, (0, -next(self._serial)) if order is None else (1, order))
        return request is not None

    async def _add_batch(
        self, requests: Sequence[Request], *, forefront: bool = False
    ) -> AddRequestsResponse:
        add = type(self._local).add_batch_of_requests
        response: AddRequestsResponse = await add(self._local, requests, forefront=forefront)
        if forefront:
            self._forefront.update({each.unique_key: next(self._serial) for each in requests})
        return response

    def _forget(self, request: Request) -> None:
        """It may never have come to us: robots.txt may forbid it, or a hook may have raised."""
        if entry := self._running.pop(request.unique_key, None):
            self._frontier.forget(entry)

    def _wake_in(self, seconds: float | None) -> None:
        """By itself, the crawler looks again only when a task ends, or after half a second."""
        if self._timer:
            self._timer.cancel()
        if seconds is not None and (run := self._crawler._autoscaled_pool._current_run):
            self._timer = asyncio.get_running_loop().call_later(
                seconds, run.worker_tasks_updated.set
            )
