"""What the add-on's parts share: the executor, the frontier, and the stats."""

from __future__ import annotations

import logging
import time
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.http import Response
from scrapy.utils.asyncio import call_later
from scrapy.utils.defer import deferred_from_coro

from .._errors import CallFailed, InvalidRequest
from .._executor import Fetch
from .._frontier import Entry, Frontier
from .._redirects import first_url, next_hop
from .._report import Report
from ._api import Api, header_pairs
from ._failed import FailedFile
from ._settings import executor_from, logger

# The time of day, so that it still means something when a JOBDIR is resumed.
DUE = "_retrywise_due"
REPORT = "retrywise_report"
# Marks a request that is not for the web, such as `s3://`, whose handler may send it on as `https`.
NOT_HTTP = "_retrywise_not_http"
# The routes paid for so far, which a resumed JOBDIR must not buy again.
_BOUGHT = "_retrywise_bought"
# The redirect that this request follows, if any.
_HOP = "_retrywise_hop"
_HALTS = ("spend_cap", "account", "skipped")


class BadPage(CallFailed, IgnoreRequest):
    """A successful answer was a block page, or failed a page check. `response` is that answer."""


class MissingPage(CallFailed, IgnoreRequest):
    """A successful answer stood for a page that the site lacks. `response` is that answer."""


class Refused(CallFailed, IgnoreRequest):
    """The policy let no try, or no further try, of this request go. `report` says why."""


class Crawl:
    """One crawler's state. It is an extension so that the other parts can find it."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._settings = crawler.settings
        self.executor = executor_from(crawler.settings)
        self.api = Api(self.executor, crawler.settings) if self.executor.is_api else None
        self.halted = False
        # Only the halt has ended these, so they go back in the JOBDIR's queue.
        self.halted_requests: list[Request] = []
        self._given_up = 0
        patience = crawler.settings.get("RETRYWISE_PATIENCE")
        self.frontier = Frontier(self.executor, patience, self._new_fetch)
        self.running: dict[Request, Entry[Request]] = {}
        self._failed = FailedFile(crawler)
        # The copies that are on their way out of the downloader, to wait.
        self._leaving: WeakKeyDictionary[Request, Entry[Request]] = WeakKeyDictionary()
        crawler.signals.connect(self._idle, signals.spider_idle)
        crawler.signals.connect(self._failed.close, signals.spider_closed)
        crawler.signals.connect(self._reached_downloader, signals.request_reached_downloader)
        logger.info("Requests go %s", f"through {self.executor.provider}" if self.api else "direct")

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Crawl:
        return cls(crawler)

    @classmethod
    def of(cls, crawler: Crawler) -> Crawl:
        crawl = crawler.get_extension(cls)
        if crawl is None:
            raise RuntimeError("retrywise's extension is missing: EXTENSIONS must not disable it")
        return crawl

    @property
    def is_closing(self) -> bool:
        """Whether waits should end, since the spider closes only when its downloads have."""
        engine = self._crawler.engine
        assert engine
        is_stopping = getattr(engine, "_stopping", False)
        return self.halted or is_stopping or bool(engine._slot and engine._slot.closing)

    def hand_out(self, entry: Entry[Request]) -> Request:
        if entry.request in self.running:  # The spider has yielded one object twice.
            entry.request = entry.request.copy()
        self.running[entry.request] = entry
        return entry.request

    def forget_the_dropped(self) -> None:
        """Any middleware may answer, drop or replace a request, and no signal tells of all that."""
        assert self._crawler.engine
        for request in self.running.keys() - self._crawler.engine.downloader.active:
            self.frontier.forget(self.running.pop(request))

    def fetch_for(self, request: Request) -> Fetch:
        """The fetch that this request is a retry of, or else a new one."""
        try:
            if request not in self.running:  # `engine.download` has brought it past the scheduler.
                earlier = self._leaving.pop(request, None)
                fetch = earlier.fetch if earlier else None
                self.running[request] = self.frontier.start(request, fetch)
            return self.frontier.prepare(self.running[request])
        except InvalidRequest as error:
            self.count("retrywise/invalid")
            logger.error("Cannot send %s: %s", self.shown(request), error)
            raise

    def is_refused_unsent(self, request: Request) -> bool:
        entry = self.running.get(request)
        return bool(entry and not entry.fetch and self.frontier.core.is_refused(entry.id))

    def hold(self, request: Request) -> Request:
        """A copy for the scheduler, which keeps it until its wait is over."""
        entry, copy = self.running[request], request.copy()
        assert entry.fetch
        copy.meta[DUE] = time.time() + (entry.fetch.time_away or 0)
        self._leaving[copy] = entry
        return copy

    def came_back(self, copy: Request) -> bool:
        """Takes back a request that has left the downloader to wait, and says if this is one."""
        if (entry := self._leaving.pop(copy, None)) is None:
            return False
        del self.running[entry.request]
        entry.request = copy
        if not self.is_closing:
            self.frontier.take_back(entry)
        return True

    def settled(self, request: Request, fetch: Fetch) -> None:
        """Counts the try that just ended, and notes the retry or the fetch's end."""
        report = fetch.report()
        last = report.tries[-1]
        self.count("retrywise/tries")
        self.count("retrywise/credits", last.credits)
        self.count("retrywise/credits_uncertain", last.credits_uncertain)
        self.count("retrywise/bytes", last.bytes)
        if last.cost is not None:
            self.count("retrywise/cost", last.cost)
        self.count(f"retrywise/route/{last.route}")
        if fetch.time_away is None:
            self.end(request, fetch)
        elif bought := fetch.bought:
            request.meta[_BOUGHT] = sorted({*request.meta.get(_BOUGHT, ()), *bought})

    def will_retry(self, request: Request) -> bool:
        """Whether the policy chose to retry this request's last try."""
        return request in self.running and self.running[request].has_left

    def end(self, request: Request, fetch: Fetch) -> Report:
        self.frontier.take_back(self.running.pop(request))
        report = request.meta[REPORT] = fetch.report()
        request.meta.pop(_BOUGHT, None)
        self.count(f"retrywise/reason/{report.reason}")
        if report.reason == "success":
            return report
        if report.transient and report.tries and not request.meta.get("dont_retry"):
            self.count("retry/max_reached")
        self._given_up += report.reason != "permanent" and not _is_for_robots(request)
        halt = self.frontier.core.halt
        is_free = report.reason != "maybe_charged" and not report.credits + report.credits_uncertain
        if is_free and halt and report.reason in _HALTS and self._settings["JOBDIR"]:
            self.halted_requests += [] if _is_for_robots(request) else [request]
        else:
            level = self._log_level(request, report)
            logger.log(level, "Gave up on %s: %s", self.shown(request), report)
            if is_free:
                self.set_aside(request, report.reason)
        if halt and not self.halted:
            self.halted, (name, why) = True, halt
            logger.error("The crawl stops: %s", why)
            assert self._crawler.engine
            deferred_from_coro(self._crawler.engine.close_spider_async(reason=f"retrywise_{name}"))
        return report

    def set_aside(self, request: Request, reason: str) -> None:
        if _is_for_robots(request):
            return
        url, params = self._target(request)
        # In a direct crawl, scrapy-zenrows may have put its key there.
        if (key := self._settings.get("ZENROWS_API_KEY")) and f"={key}" in url:
            url = self.executor.blank(url)
        is_credential = self.executor.is_credential
        params = {name: value for name, value in params.items() if not is_credential(name)}
        self._failed.add(request, url, params, self._headers(request), reason)

    def shown(self, request: Request) -> str:
        return f"<{request.method} {self.executor.blank(request.url)}>"

    def count(self, name: str, amount: Any = 1) -> None:
        assert self._crawler.stats
        self._crawler.stats.inc_value(name, amount)

    def _idle(self) -> None:
        if self._given_up:
            raise CloseSpider("retrywise_gave_up")

    def _is_a_retry(self, request: Request) -> bool:
        entry = self.running.get(request) or self._leaving.get(request)
        return bool(entry and entry.fetch and entry.fetch.tries)

    def _reached_downloader(self, request: Request) -> None:
        if self._is_a_retry(request):
            # It joins its download slot's queue just after this signal.
            call_later(0, self._move_to_front, request)

    def _move_to_front(self, retry: Request) -> None:
        """Behind a slow site's other requests, a retry would pass its time limit."""
        assert self._crawler.engine
        slot = self._crawler.engine.downloader.slots.get(retry.meta.get("download_slot", ""))
        if slot is not None:
            retries_first = sorted(slot.queue, key=lambda entry: not self._is_a_retry(entry[0]))
            slot.queue.clear()
            slot.queue.extend(retries_first)

    def _new_fetch(self, request: Request) -> Fetch:
        url, params = self._target(request)
        extract = params.pop("extract", None)
        return self.executor.fetch(
            request.method,
            url,
            params=params,
            headers=self._headers(request),
            retries=self._retries_left(request),
            extract=extract,
            fallback=extract is not None,
            is_a_page=not _is_for_robots(request),
            bought=request.meta.get(_BOUGHT, ()),
            strict=self.api is not None,
            first_url=None if self.api else _first_url(request),
            follows_refreshes=self._settings.getbool("METAREFRESH_ENABLED")
            and not request.meta.get("dont_redirect"),
        )

    def note_redirect(self, request: Request, response: Response) -> None:
        """Scrapy copies the meta to the request that follows a redirect."""
        location = (response.headers.get("Location") or b"").decode(errors="replace")
        if hop := next_hop(_first_url(request), request.url, response.status, location):
            request.meta[_HOP] = hop
        elif not self.will_retry(request):
            request.meta.pop(_HOP, None)

    def _target(self, request: Request) -> tuple[str, dict[str, Any]]:
        # Rendering or extracting a robots.txt would cost more, and leave it unreadable.
        if self.api and not _is_for_robots(request):
            return self.api.target(request)
        return request.url, {}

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
        return max(0, int(self.executor.retries if limit is None else limit) - int(made))

    def _log_level(self, request: Request, report: Report) -> int:
        if report.reason == "permanent":
            return logging.INFO
        level = request.meta.get("give_up_log_level") or self._settings["RETRY_GIVE_UP_LOG_LEVEL"]
        number = logging.getLevelName(level) if isinstance(level, str) else level
        return number if isinstance(number, int) else logging.ERROR


def _first_url(request: Request) -> str | None:
    return first_url(request.meta.get(_HOP), request.method, request.url)


def _is_for_robots(request: Request) -> bool:
    return bool(request.meta.get("dont_obey_robotstxt")) and request.url.endswith("/robots.txt")
