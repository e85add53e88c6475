"""The last stop before the wire: pass the gate, send once, and tell the core what came of it."""

from __future__ import annotations

from typing import ClassVar

from scrapy import Request
from scrapy.core.downloader.handlers import DownloadHandlerProtocol
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.asyncio import call_later
from scrapy.utils.defer import maybe_deferred_to_future
from scrapy.utils.misc import build_from_crawler, load_object
from twisted.internet.defer import Deferred
from twisted.web.client import HTTPConnectionPool

from .._gate import Call, Send, Stop, Wait
from ._api import header_pairs, hide_key_in_logs
from ._crawl import Crawl, Refused
from ._failures import failure_name

INNER_HANDLERS = "_RETRYWISE_INNER_HANDLERS"

# Waiting for a slot is what a download slot's queue is for. Were these to leave the downloader,
# the engine would fill their places until the whole frontier was in memory.
_WAITS_FOR_A_SLOT = frozenset({"slot", "plan_full", "share", "spend"})


class Held(Exception):
    """The request must wait, and leaves the downloader unsent."""

    def __init__(self, call: Call, seconds: float) -> None:
        super().__init__()
        self.call, self.seconds = call, seconds


class _Handler:
    lazy = True
    scheme: ClassVar[str]

    def __init__(self, crawler: Crawler) -> None:
        self._crawl = Crawl.of(crawler)
        api_scheme = (self._crawl.gate.base_url or "").partition(":")[0].lower()
        inner = load_object(crawler.settings[INNER_HANDLERS][api_scheme or self.scheme])
        self._inner: DownloadHandlerProtocol = build_from_crawler(inner, crawler)
        if isinstance(pool := getattr(self._inner, "_pool", None), HTTPConnectionPool):
            # Twisted would resend a GET, unseen, when a reused connection closes unanswered.
            pool.retryAutomatically = False
        if self._crawl.api:
            hide_key_in_logs(self._inner)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> _Handler:
        return cls(crawler)

    async def download_request(self, request: Request) -> Response:
        call = self._crawl.call_for(request)
        try:
            timeout = await self._admit(request, call)
            return await self._try(request, call, timeout)
        finally:
            if call.in_flight:
                call.leave()

    async def close(self) -> None:
        await self._inner.close()

    async def _admit(self, request: Request, call: Call) -> float:
        while not self._crawl.halted:
            alarm = _Alarm()
            match call.poll(alarm.ring):
                case Send(timeout):
                    return timeout
                case Stop():
                    report = call.report()
                    self._crawl.end(request, report)
                    raise Refused(report)
                case Wait(cause, float(seconds)) if cause not in _WAITS_FOR_A_SLOT:
                    raise Held(call, seconds)
                case Wait(_, longest):
                    await alarm.wait(longest)
        call.leave()
        raise Held(call, 0)

    async def _try(self, request: Request, call: Call, timeout: float) -> Response:
        api = self._crawl.api
        wire = api.request(request, call) if api else request
        sent = len(wire.url) + _size(wire)
        try:
            response = await self._download(wire, timeout)
        except Exception as error:
            name = failure_name(error, proxied=bool(wire.meta.get("proxy")))
            self._crawl.settled(request, call, call.failed(name, wire_bytes=sent))
            if api:
                api.scrub(error)
            raise
        wire_bytes = sent + _size(response)
        if api:
            # AutoThrottle reads it from the request that it knows.
            request.meta["download_latency"] = wire.meta.get("download_latency")
            response = api.response(request, call, response)
        headers = header_pairs(response.headers)
        wait = call.answered(response.status, headers, response.body, wire_bytes=wire_bytes)
        self._crawl.settled(request, call, wait)
        return response

    async def _download(self, wire: Request, timeout: float) -> Response:
        if wire.meta.get("download_timeout"):
            return await self._inner.download_request(wire)
        wire.meta["download_timeout"] = timeout
        try:
            return await self._inner.download_request(wire)
        finally:
            # A redirect inherits the meta, and its host may have another timeout.
            del wire.meta["download_timeout"]


class HttpHandler(_Handler):
    scheme = "http"


class HttpsHandler(_Handler):
    scheme = "https"


class _Alarm:
    """Ends one wait, on any reactor."""

    def __init__(self) -> None:
        self._rung: Deferred[None] = Deferred()

    def ring(self) -> None:
        # This is called from inside another call's step, which must finish first.
        call_later(0, self._fire)

    async def wait(self, longest: float | None) -> None:
        timer = None if longest is None else call_later(longest, self._fire)
        try:
            await maybe_deferred_to_future(self._rung)
        finally:
            if timer:
                timer.cancel()

    def _fire(self) -> None:
        if not self._rung.called:
            self._rung.callback(None)


def _size(message: Request | Response) -> int:
    return len(message.headers.to_string()) + len(message.body)
