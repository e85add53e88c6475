"""Wraps the project's scheduler, and hands out its requests in the order that the core chooses."""

from __future__ import annotations

import itertools
import time
from typing import Any

from scrapy import Request, Spider
from scrapy.core.scheduler import BaseScheduler, Scheduler
from scrapy.crawler import Crawler
from scrapy.utils.asyncio import CallLaterResult, call_later
from scrapy.utils.httpobj import urlparse_cached
from scrapy.utils.misc import build_from_crawler, load_object
from twisted.internet.defer import Deferred

from .._frontier import READ_AT_ONCE, Entry
from ._crawl import DUE, REPORT, Crawl

INNER_SCHEDULER = "_RETRYWISE_INNER_SCHEDULER"

_MOST_RANK = 1 << 62


class WaitingScheduler(BaseScheduler):
    """It reads Scrapy's own queue ahead, so that the core sees which host would end last.

    A project's own is read only for a free slot: it may be shared, or have an order of its own.
    """

    def __init__(self, crawler: Crawler) -> None:
        assert crawler.engine
        self._engine, self._settings = crawler.engine, crawler.settings
        self._crawl = Crawl.of(crawler)
        self._frontier = self._crawl.frontier
        self._inner: Any = build_from_crawler(load_object(self._settings[INNER_SCHEDULER]), crawler)
        where = "DISK" if self._settings["JOBDIR"] else "MEMORY"
        names = (f"SCHEDULER_{name}_QUEUE" for name in ("PRIORITY", where, f"START_{where}"))
        priorities, self._queue, self._starts = (str(self._settings[name] or "") for name in names)
        are_stock = all(name.startswith("scrapy.") for name in (priorities, self._queue))
        self._is_stock = type(self._inner) is Scheduler and are_stock and "Lifo" not in self._starts
        # A request that sits out Scrapy's delay holds one of its slots, and none of the account's.
        delay = self._settings.getfloat("DOWNLOAD_DELAY")
        self._has_delays = delay > 0 or self._settings.getbool("AUTOTHROTTLE_ENABLED")
        self._serial = itertools.count()
        self._ready: Entry[Request] | None = None
        self._timer: CallLaterResult | None = None
        self._engine_needs_backout = self._engine.needs_backout
        vars(self._engine)["needs_backout"] = self._needs_backout

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> WaitingScheduler:
        return cls(crawler)

    def open(self, spider: Spider) -> Deferred[None] | None:
        return self._inner.open(spider) if hasattr(self._inner, "open") else None

    def close(self, reason: str) -> Deferred[None] | None:
        self._wake_in(None)
        self._crawl.forget_the_dropped()
        for request in self._crawl.halted_requests:
            del request.meta[REPORT]
        waiting = [entry.request for entry in self._frontier.entries.values()]
        self._put_away([*self._crawl.halted_requests, *waiting])
        return self._inner.close(reason) if hasattr(self._inner, "close") else None

    def has_pending_requests(self) -> bool:
        return bool(self._waiting or self._inner.has_pending_requests())

    def enqueue_request(self, request: Request) -> bool:
        if self._crawl.came_back(request):
            return True
        is_taken = bool(self._inner.enqueue_request(request))
        reads_ahead = self._frontier.core.reads_ahead or not self._settings["JOBDIR"]
        if is_taken and self._is_stock and reads_ahead:
            self._read(is_new=True)
        return is_taken

    def next_request(self) -> Request | None:
        # The engine would drop a request that it takes while the spider closes.
        if self._crawl.halted:
            return None
        entry, self._ready = self._peek(), None
        if entry is None:
            return None
        if entry.request.meta.pop(DUE, None) is None and self._is_stock:
            self._crawl.count("scheduler/dequeued")
        return self._crawl.hand_out(entry)

    def __len__(self) -> int:
        return len(self._inner) + self._waiting

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    @property
    def _waiting(self) -> int:
        return len(self._frontier.entries) - len(self._crawl.running)

    def _needs_backout(self) -> bool:
        """A spider with lazy start requests asks this, and must hear that we are full."""
        if self._engine_needs_backout():
            return True
        return not self._peek() and self._waiting > 0 and not self._frontier.core.has_room

    def _peek(self) -> Entry[Request] | None:
        self._crawl.forget_the_dropped()
        slots, may_read = self._slots(), True
        for _ in range(READ_AT_ONCE):
            if self._ready:
                return self._ready
            task, key, seconds = self._frontier.core.next(slots, may_read, self._is_stock)
            if task == "wait":
                self._wake_in(seconds)
                return None
            if task == "run":
                self._ready = self._frontier.entries[key]
            else:
                may_read = self._read()
        self._wake_in(0)
        return self._ready

    def _read(self, is_new: bool = False) -> bool:
        if (request := self._inner.next_request()) is None:
            return False
        # Among those of one priority: as they were read, or as Scrapy's own queue would have it.
        order, slots = -next(self._serial), None
        if self._is_stock:
            slots = self._host_slots(request)
            if self._starts and request.meta.get("is_start_request"):
                order -= _MOST_RANK
            elif is_new and "Lifo" in self._queue:
                order = -order
            if DUE not in request.meta:  # To the stats, it is queued until the engine has it.
                self._crawl.count("scheduler/dequeued", -1)
        rank = int(max(-_MOST_RANK, min(request.priority, _MOST_RANK))), order
        self._frontier.add(request, rank, slots, request.meta.get(DUE, 0) - time.time())
        return True

    def _slots(self) -> int:
        ours = self._crawl.executor.usage().slots
        scrapys = self._engine.downloader.total_concurrency
        return (scrapys if self._has_delays else min(ours, scrapys)) or ours

    def _host_slots(self, request: Request) -> int | None:
        """Scrapy's own limit, unless the spider spreads its host over download slots."""
        downloader = self._engine.downloader
        if (key := downloader.get_slot_key(request)) != urlparse_cached(request).hostname:
            return None
        own = downloader.per_slot_settings.get(key, {})
        return own.get("concurrency", downloader.domain_concurrency) or None

    def _wake_in(self, seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        assert self._engine._slot
        wake = self._engine._slot.nextcall.schedule
        self._timer = None if seconds is None else call_later(seconds, wake)

    def _put_away(self, requests: list[Request]) -> None:
        """Each keeps its host's wait. Without a JOBDIR, the failed file gets those that had one."""
        hosts = {request: urlparse_cached(request).netloc for request in requests}
        waits = sorted((each.meta[DUE], hosts[each]) for each in requests if DUE in each.meta)
        dues = {host: due for due, host in waits}
        for request in requests:
            if due := dues.get(hosts[request]):
                request.meta[DUE] = due
                if not self._settings["JOBDIR"]:
                    self._crawl.set_aside(request, "pending")
            if self._settings["JOBDIR"] or not self._is_stock:
                self._inner.enqueue_request(request.replace(dont_filter=True))
