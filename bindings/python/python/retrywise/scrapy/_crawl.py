"""What the add-on's parts share: the gate, the calls between two tries, and the books."""

from __future__ import annotations

import logging
import time
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.utils.asyncio import call_later
from scrapy.utils.defer import deferred_from_coro

from .._errors import CallFailed, InvalidRequest
from .._gate import Call
from .._report import Report
from ._api import Api, header_pairs
from ._failed import FailedFile
from ._settings import gate_from, logger

# The time of day, so that it still means something when a JOBDIR is resumed.
DUE = "_retrywise_due"
REPORT = "retrywise_report"


class Refused(CallFailed, IgnoreRequest):
    """The policy let no try, or no further try, of this request go. `report` says why."""


class Crawl:
    """One crawler's state. It is an extension so that the other parts can find it."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._settings = crawler.settings
        self.gate = gate_from(crawler.settings)
        self.api = Api(self.gate, crawler.settings) if self.gate.is_api else None
        self.halted = False
        self._failed = FailedFile(crawler)
        self._waiting: WeakKeyDictionary[Request, Call] = WeakKeyDictionary()
        self._retries: WeakKeyDictionary[Request, tuple[Call, float]] = WeakKeyDictionary()
        crawler.signals.connect(self._failed.close, signals.spider_closed)
        crawler.signals.connect(self._reached_downloader, signals.request_reached_downloader)
        logger.info("Requests go %s", f"through {self.gate.provider}" if self.api else "direct")

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Crawl:
        return cls(crawler)

    @classmethod
    def of(cls, crawler: Crawler) -> Crawl:
        crawl = crawler.get_extension(cls)
        if crawl is None:
            raise RuntimeError("retrywise's extension is missing: EXTENSIONS must not disable it")
        return crawl

    def call_for(self, request: Request) -> Call:
        """The call that this request is a retry of, or else a new one."""
        if call := self._waiting.pop(request, None):
            return call
        try:
            return self._start(request)
        except InvalidRequest as error:
            self.count("retrywise/invalid")
            logger.error("Cannot send %s: %s", request, error)
            raise

    def hold(self, request: Request, call: Call, seconds: float) -> Request:
        """Marks a request for the scheduler, which keeps it for this long."""
        request.meta[DUE] = time.time() + seconds
        if call.tries:
            self._waiting[request] = call
        return request

    def settled(self, request: Request, call: Call, wait: float | None) -> None:
        """Books the try that just ended, and notes the retry or ends the call."""
        report = call.report()
        last = report.tries[-1]
        self.count("retrywise/tries")
        self.count("retrywise/credits", last.credits)
        self.count("retrywise/credits_uncertain", last.credits_uncertain)
        self.count("retrywise/bytes", last.bytes)
        if wait is None:
            self.end(request, report)
        else:
            self._retries[request] = call, wait

    def will_retry(self, request: Request) -> bool:
        return request in self._retries

    def take_retry(self, request: Request) -> tuple[Call, float] | None:
        """The call and its wait, if the policy chose to retry this request's last try."""
        return self._retries.pop(request, None)

    def end(self, request: Request, report: Report) -> None:
        request.meta[REPORT] = report
        self.count(f"retrywise/reason/{report.reason}")
        if report.reason == "success":
            return
        if report.transient and report.tries and not request.meta.get("dont_retry"):
            self.count("retry/max_reached")
        logger.log(self._log_level(request, report), "Gave up on %s: %s", request, report)
        if report.reason != "maybe_charged" and not report.credits + report.credits_uncertain:
            self.set_aside(request, report.reason)
        if report.reason in ("account", "spend_cap") and not self.halted:
            self.halted = True
            assert self._crawler.engine
            closing = self._crawler.engine.close_spider_async(reason=f"retrywise_{report.reason}")
            deferred_from_coro(closing)

    def set_aside(self, request: Request, reason: str) -> None:
        if not _is_for_robots(request):
            self._failed.add(request, self._params(request), self._headers(request), reason)

    def count(self, name: str, amount: int = 1) -> None:
        assert self._crawler.stats
        self._crawler.stats.inc_value(name, amount)

    def _reached_downloader(self, request: Request) -> None:
        if request in self._waiting:
            # It joins its download slot's queue just after this signal.
            call_later(0, self._move_to_front, request)

    def _move_to_front(self, retry: Request) -> None:
        """Behind a slow site's other requests, a retry would pass its time limit."""
        assert self._crawler.engine
        slot = self._crawler.engine.downloader.slots.get(retry.meta.get("download_slot", ""))
        if slot is not None:
            retries_first = sorted(slot.queue, key=lambda entry: entry[0] not in self._waiting)
            slot.queue.clear()
            slot.queue.extend(retries_first)

    def _start(self, request: Request) -> Call:
        params = self._params(request)
        extract = params.pop("extract", None)
        return self.gate.call(
            request.method,
            request.url,
            params=params,
            headers=self._headers(request),
            retries=self._retries_left(request),
            extract=extract,
            fallback=extract is not None,
        )

    def _params(self, request: Request) -> dict[str, Any]:
        # Rendering or extracting a robots.txt would cost more, and leave it unreadable.
        return self.api.params(request) if self.api and not _is_for_robots(request) else {}

    def _headers(self, request: Request) -> list[tuple[bytes, bytes]]:
        pairs = header_pairs(request.headers)
        return self.api.forwarded(request, pairs) if self.api else pairs

    def _retries_left(self, request: Request) -> int | None:
        """None leaves it to the policy, which may have a number for this host."""
        if request.meta.get("dont_retry") or not self._settings.getbool("RETRY_ENABLED"):
            return 0
        limit, made = request.meta.get("max_retry_times"), request.meta.get("retry_times", 0)
        if limit is None and not made:
            return None
        return max(0, int(self.gate.retries if limit is None else limit) - int(made))

    def _log_level(self, request: Request, report: Report) -> int:
        if report.reason == "permanent":
            return logging.INFO
        level = request.meta.get("give_up_log_level") or self._settings["RETRY_GIVE_UP_LOG_LEVEL"]
        number = logging.getLevelName(level) if isinstance(level, str) else level
        return number if isinstance(number, int) else logging.ERROR


def _is_for_robots(request: Request) -> bool:
    return bool(request.meta.get("dont_obey_robotstxt")) and request.url.endswith("/robots.txt")
