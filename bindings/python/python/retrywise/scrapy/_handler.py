"""The last stop before the wire: a fetch runs here until it has made a try or must wait."""

from __future__ import annotations

from contextlib import nullcontext
from functools import cached_property
from typing import ClassVar
from urllib.request import getproxies

from scrapy import Request
from scrapy.core.downloader.handlers import DownloadHandlerProtocol
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpproxy import HttpProxyMiddleware
from scrapy.exceptions import NotSupported
from scrapy.http import Response
from scrapy.settings import default_settings
from scrapy.utils.asyncio import call_later
from scrapy.utils.defer import maybe_deferred_to_future
from scrapy.utils.misc import build_from_crawler, load_object
from twisted.internet.defer import Deferred

from .._cache import Hit, Sender
from .._coding import TooLarge, Undecodable, decode
from .._errors import CallFailed
from .._executor import Attempt, Fetch, Wait
from .._proxies import proxy_for
from ._allowance import Allowances, Outgrown
from ._api import coding_of, header_pairs, response_of
from ._connections import drop_idle, never_resend
from ._crawl import NOT_HTTP, BadPage, Crawl, MissingPage, Refused
from ._failures import failure_name

INNER_HANDLERS = "_RETRYWISE_INNER_HANDLERS"

# Since Scrapy 2.20, this key in a request's meta picks its handler in place of its scheme's.
_HANDLER = "download_handler"
_HIDDEN_HANDLER = "_retrywise_download_handler"

LONGEST_SLEEP = 0.5
"""A wait in the downloader looks this often whether the spider is closing."""


class MustWait(Exception):
    """The request leaves the downloader unsent."""


def hide_chosen_handler(request: Request) -> None:
    """Makes Scrapy give the request to our handler, which sends each try by the chosen one."""
    if hasattr(default_settings, "DOWNLOAD_HANDLERS_BY_NAME") and _HANDLER in request.meta:
        request.meta[_HIDDEN_HANDLER] = request.meta.pop(_HANDLER)


def restore_chosen_handler(request: Request) -> str | None:
    """Puts the choice back, since fingerprints, retries and redirects need it, and returns it."""
    if _HIDDEN_HANDLER not in request.meta:
        return None
    name: str | None = request.meta.pop(_HIDDEN_HANDLER)
    request.meta[_HANDLER] = name
    return name


class _Handler:
    lazy = True
    scheme: ClassVar[str]

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._crawl = crawler, Crawl.of(crawler)
        self._inners: dict[str, DownloadHandlerProtocol] = {}
        self._allowances = Allowances(crawler)
        self._ambient = getproxies() if crawler.settings.getbool("HTTPPROXY_ENABLED") else {}
        # Built now, so that a handler that cannot be shows before anything is sent.
        self._inner(self._crawl.executor.base_url or self.scheme)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> _Handler:
        return cls(crawler)

    async def download_request(self, request: Request) -> Response:
        if request.meta.get(NOT_HTTP):
            timeout = default_settings.DOWNLOAD_TIMEOUT
            request.meta["download_timeout"] = request.meta.get("download_timeout") or timeout
            return await self._stock.download_request(request)
        chosen = self._chosen(restore_chosen_handler(request))
        crawl, fetch = self._crawl, self._crawl.fetch_for(request)
        result: Response | Exception | None = None

        async def send(attempt: Attempt) -> Wait | None:
            nonlocal result
            result, wait = await self._try(request, fetch, attempt, chosen)
            if not fetch.is_downloading:
                crawl.settled(request, fetch)
            return wait

        # A retry has its first try's fetch, but may have gained cookies since.
        if request.body or "Cookie" in request.headers:
            fetch.bypass_cache()
        fetch.sender = self._sender(request)
        if crawl.halted:
            fetch.cancel()
        await fetch.run_async(send, _ReactorSleeper(crawl, fetch))
        if fetch.hit:
            crawl.count("retrywise/cached")
            crawl.end(request, fetch)
            result, _ = fetch.answer = self._recalled(request, fetch, fetch.hit), fetch.hit.body
        if result is None:
            if fetch.is_cancelled or fetch.time_away is not None:
                raise MustWait
            report = crawl.end(request, fetch)
            # An answer may stand only after a wait, for a test of its host.
            has_an_answer = report.reason in ("permanent", "bad_page") and fetch.answer
            result = fetch.answer[0] if has_an_answer else Refused(report)
        result = _rejected_page(request, fetch) or result
        if isinstance(result, Response):
            return result
        raise result

    async def close(self) -> None:
        for inner in self._inners.values():
            await inner.close()
        if "_stock" in vars(self):
            await self._stock.close()

    @cached_property
    def _stock(self) -> DownloadHandlerProtocol:
        return self._build(self.scheme)

    def _sender(self, request: Request) -> Sender:
        has_a_jar = self._crawler.settings.getbool("COOKIES_ENABLED")
        keeps_cookies = has_a_jar and not request.meta.get("dont_merge_cookies")
        # Scrapy has moved the proxy's login to a header, which the core reads.
        proxy = request.meta.get("proxy") or _ambient_proxy(request, self._ambient)
        return Sender(proxy, keeps_cookies)

    def _inner(self, url: str) -> DownloadHandlerProtocol:
        """The handler for a try's URL, whose scheme is its account's and not the target's."""
        scheme = url.partition(":")[0].lower()
        if scheme not in self._inners:
            self._inners[scheme] = self._prepared(self._build(scheme))
        return self._inners[scheme]

    def _chosen(self, name: str | None) -> DownloadHandlerProtocol | None:
        """The handler that a request names, unless that is one of ours. Scrapy closes it."""
        if name is None or name in (HttpHandler.scheme, HttpsHandler.scheme):
            return None
        assert self._crawler.engine
        handlers = self._crawler.engine.downloader.handlers
        if (handler := handlers._get_handler(name)) is None:
            why = handlers._notconfigured[name]
            raise NotSupported(f"Unusable download handler {name!r}: {why}")
        return self._prepared(handler)

    def _prepared(self, handler: DownloadHandlerProtocol) -> DownloadHandlerProtocol:
        never_resend(handler)
        if self._crawl.api:
            self._crawl.api.hide_key_in_logs(handler)
        return handler

    def _build(self, scheme: str) -> DownloadHandlerProtocol:
        settings = self._crawler.settings
        chosen = settings[INNER_HANDLERS].get(scheme) or settings["DOWNLOAD_HANDLERS_BASE"][scheme]
        handler: DownloadHandlerProtocol = build_from_crawler(load_object(chosen), self._crawler)
        return handler

    async def _try(
        self,
        request: Request,
        fetch: Fetch,
        attempt: Attempt,
        chosen: DownloadHandlerProtocol | None,
    ) -> tuple[Response | Exception, Wait | None]:
        api = self._crawl.api if fetch.is_api else None
        wire = api.request(request, fetch) if api else _direct(request, fetch, self._ambient)
        inner, sent = chosen or self._inner(wire.url), len(wire.url) + _size(wire)
        if attempt.new_connection:
            drop_idle(inner, wire)
        most = fetch.max_wire_bytes
        is_capped = most < self._crawl.executor.max_answer_bytes
        try:
            with self._allowances.hold(wire, most) if is_capped else nullcontext():
                response = await self._download(inner, wire, attempt.timeout)
        except Outgrown as error:
            part = error.response
            assert part
            headers, size = header_pairs(part.headers), sent + _size(part)
            wait = fetch.failed("too-large", status=part.status, headers=headers, wire_bytes=size)
            return error, wait
        except Exception as error:
            name = failure_name(error, proxied=bool(wire.meta.get("proxy")))
            if api:
                api.scrub(error)
            return error, fetch.failed(name, wire_bytes=sent)
        wire_bytes = sent + _size(response)
        if wire is not request:
            # AutoThrottle reads it from the request that it knows.
            request.meta["download_latency"] = wire.meta.get("download_latency")
        if api:
            response = api.response(request, fetch, response)
        headers = header_pairs(response.headers)
        try:
            page = self._page(response, fetch)
        except Undecodable:
            status = response.status
            wait = fetch.failed(
                "undecodable", status=status, headers=headers, wire_bytes=wire_bytes
            )
            return _unusable(fetch, response), wait
        wait = fetch.answered(response.status, headers, page, wire_bytes=wire_bytes)
        if api and fetch.unwrapped:
            response, page = api.unwrapped(request, fetch.unwrapped), fetch.unwrapped.body
            if fetch.got_an_unreadable_envelope:
                return _unusable(fetch, response), wait
        if fetch.retires_connection:
            drop_idle(inner, wire)
        kept, _ = fetch.keep((response, page))
        return kept if fetch.time_away is None else response, wait

    def _recalled(self, request: Request, fetch: Fetch, hit: Hit) -> Response:
        response = response_of(hit, request.url).replace(flags=["cached"])
        if api := self._crawl.api:
            response = api.response(request, fetch, response)
        return response.replace(url=hit.final_url) if hit.final_url else response

    def _page(self, response: Response, fetch: Fetch) -> bytes:
        """The body decoded, for the core to judge. Scrapy's middleware decodes the spider's."""
        limit = self._crawl.executor.max_answer_bytes
        try:
            page = decode(response.body, coding_of(response), limit)
        except (TooLarge, Undecodable) as error:
            # Scrapy would drop the bytes that were bought. For size it has a limit of its own.
            if isinstance(error, Undecodable) and self._crawl.api and response.status < 300:
                raise
            fetch.bypass_cache()
            return response.body
        if page and page is response.body:
            response.headers.pop("Content-Encoding", None)
        return page

    async def _download(
        self, inner: DownloadHandlerProtocol, wire: Request, timeout: float
    ) -> Response:
        if wire.meta.get("download_timeout"):
            return await inner.download_request(wire)
        wire.meta["download_timeout"] = timeout
        try:
            return await inner.download_request(wire)
        finally:
            # A redirect inherits the meta, and its host may have another timeout.
            del wire.meta["download_timeout"]


class HttpHandler(_Handler):
    scheme = "http"


class HttpsHandler(_Handler):
    scheme = "https"


class _ReactorSleeper:
    """Sleeps on any reactor, and cancels the fetch when the spider closes."""

    def __init__(self, crawl: Crawl, fetch: Fetch) -> None:
        self._crawl, self._fetch = crawl, fetch
        self._woken: Deferred[None] = Deferred()

    def wake(self) -> None:
        # The step of the fetch that calls this must finish first.
        call_later(0, self._fire)

    async def sleep(self, wait: Wait) -> None:
        timer = call_later(min(wait.seconds or LONGEST_SLEEP, LONGEST_SLEEP), self._fire)
        try:
            await maybe_deferred_to_future(self._woken)
        finally:
            timer.cancel()
        self._woken = Deferred()
        if self._crawl.is_closing:
            self._fetch.cancel()

    def _fire(self) -> None:
        if not self._woken.called:
            self._woken.callback(None)


def _unusable(fetch: Fetch, response: Response) -> CallFailed:
    failure = CallFailed(fetch.report())
    failure.response = response
    return failure


def _rejected_page(request: Request, fetch: Fetch) -> CallFailed | None:
    """As a response, a bad or missing 2xx would go to the callback and into the HTTP cache."""
    if not fetch.holds_a_rejected_page or fetch.answer[0].status >= 300:
        return None
    (response, page), report = fetch.answer, fetch.report()
    failure = MissingPage(report) if report.missing else BadPage(report)
    failure.response = response.replace(body=page, request=request)
    failure.response.headers.pop("Content-Encoding", None)
    return failure


def _ambient_proxy(request: Request, ambient: dict[str, str]) -> str | None:
    """Scrapy has set the environment's proxy already, unless that is for the other scheme."""
    return proxy_for(request.url, ambient) if ambient and "proxy" not in request.meta else None


def _direct(request: Request, fetch: Fetch, ambient: dict[str, str]) -> Request:
    """The request for the site itself. An account's proxy goes on a copy, which no queue keeps."""
    proxy = fetch.proxy or _ambient_proxy(request, ambient)
    if proxy is None and fetch.url == request.url:
        return request
    wire = request.replace(url=fetch.url)
    if proxy:
        wire.meta["proxy"] = proxy
        HttpProxyMiddleware().process_request(wire)
    return wire


def _size(message: Request | Response) -> int:
    return len(message.headers.to_string()) + len(message.body)
