"""Crawlee's `HttpClient`, over an executor."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Coroutine, Iterable, Mapping
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from ssl import SSLContext
from typing import Any

from crawlee import HttpHeaders, Request
from crawlee.errors import RequestThrottledError
from crawlee.http_clients import HttpClient, HttpCrawlingResult, HttpResponse
from crawlee.proxy_configuration import ProxyInfo
from crawlee.sessions import Session
from crawlee.statistics import Statistics

from .._errors import CallFailed, InvalidRequest, NotSent
from .._executor import Executor, Fetch
from .._frontier import Frontier
from .._orphans import Orphans
from .._policy import Duration, Policy
from .._report import Usage
from ._queue import HoldingQueue, calling_crawler
from ._wire import Exchange, Message, Wire

logger = logging.getLogger("retrywise.crawlee")

_PARAMS = "retrywise_params"
_REPORT = "retrywise"
# The routes paid for before a wait, which a resumed crawl must not buy again.
_BOUGHT = "_retrywise_bought"
# Crawlee starts its timer a moment before it tells us how long is left.
_TIMER_SLACK = 0.25


class RetrywiseHttpClient(HttpClient):
    """Fetches a crawler's pages through `provider`, a name or a file's path, under one policy.

    A request that ends without a page reaches `failed_request_handler` as `CallFailed`.

    Args:
        api_key: The default is the provider's variable, such as `ZENROWS_API_KEY`.
        base_url: Another address for the API, such as the sandbox's.
        policy: The default is the provider's own preset.
        patience: How long requests wait for a parked or paused host. The default is 5 minutes.
        params: The provider's parameters. A request's `user_data["retrywise_params"]` wins.
        headers: Headers for every target. A request's own win.
        pass_statuses: Final statuses to hand to the crawler as responses, not as failures.
        verify: False, or a context that holds the roots to trust.
    """

    def __init__(
        self,
        provider: str = "zenrows",
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        policy: Policy | str | None = None,
        patience: Duration | None = None,
        params: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
        pass_statuses: Iterable[int] = (),
        verify: SSLContext | bool = True,
        persist_cookies_per_session: bool = True,
    ) -> None:
        super().__init__(persist_cookies_per_session=persist_cookies_per_session)
        self._executor = Executor(provider, policy, key=api_key, base_url=base_url)
        self._new_frontier = partial(Frontier[Request], self._executor, patience, self._new_fetch)
        self._new_frontier()  # So that a bad `patience` is refused now.
        self._params = dict(params or {})
        self._headers = HttpHeaders(dict(headers or {}))
        self._pass_statuses = frozenset(pass_statuses)
        self._wire = Wire(self._executor, verify, store_cookies=persist_cookies_per_session)
        self._orphans: Orphans[Exchange] = Orphans()
        self._queues: dict[object, HoldingQueue] = {}
        self._given_up = 0

    def usage(self) -> Usage:
        """What this client has spent, and what it is doing now."""
        return self._executor.usage()

    async def crawl(
        self,
        request: Request,
        *,
        session: Session | None = None,
        proxy_info: ProxyInfo | None = None,
        statistics: Statistics | None = None,
        timeout: timedelta | None = None,
    ) -> HttpCrawlingResult:
        """Gets the page, or raises `CallFailed`. The policy's limits apply, and not `timeout`."""
        request.no_retry = True  # Stops both Crawlee's retries and its session rotations.
        queue = self._queue()
        fetch = queue.fetch_for(request) if queue else self._new_fetch(request)
        message = self._message(request.method, request.url, request.payload, session, proxy_info)
        running = self._run(fetch, message)
        exchange = await (running if timeout is None else _outlast(running, timeout))
        if fetch.time_away is not None:
            if fetch.bought:
                request.user_data[_BOUGHT] = [*dict.fromkeys(_bought(request) + fetch.bought)]
            raise RequestThrottledError("The policy has it wait.")
        if queue:
            queue.end(request)

        report, answer = exchange.fetch.report(), exchange.answer
        if _BOUGHT in request.user_data:
            del request.user_data[_BOUGHT]
        request.user_data[_REPORT] = report.to_dict()
        self._given_up += report.reason not in ("success", "permanent")
        if answer is None:
            raise _failure(exchange)
        if statistics:
            statistics.register_status_code(answer.status_code)
        request.loaded_url = answer.url
        is_passed = answer.status_code in self._pass_statuses and not _poses_as_a_page(exchange)
        if report.reason == "success" or is_passed:
            return HttpCrawlingResult(http_response=answer)
        # Crawlee retires a session only when it rotates one, which we have turned off.
        if message.session and message.session.is_blocked_status_code(
            status_code=answer.status_code
        ):
            message.session.retire()
        raise _failure(exchange)

    async def send_request(
        self,
        url: str,
        *,
        method: str = "GET",
        headers: HttpHeaders | dict[str, str] | None = None,
        payload: bytes | None = None,
        session: Session | None = None,
        proxy_info: ProxyInfo | None = None,
        timeout: timedelta | None = None,
    ) -> HttpResponse:
        """Gives the last answer whatever its status; for none or a block page, `CallFailed`."""
        message = self._message(method, url, payload, session, proxy_info)
        merged = self._with_defaults(headers or {})
        fetch = self._executor.fetch(
            method, url, params=self._params, headers=merged, is_a_page=False
        )
        exchange = await self._run(fetch, message)
        if exchange.answer is None or _poses_as_a_page(exchange):
            raise _failure(exchange)
        return exchange.answer

    @asynccontextmanager
    async def stream(self, url: str, **options: Any) -> AsyncIterator[HttpResponse]:
        """As `send_request`. The body is read first, since a cut one decides the try's verdict."""
        yield await self.send_request(url, **options)

    async def cleanup(self) -> None:
        """Lets the tries in flight finish, then closes the connections."""
        if given_up := self._given_up:
            logger.error("The crawl is incomplete: it gave up on %d of its requests.", given_up)
        self._given_up = 0
        try:
            while self._queues:
                await self._queues.popitem()[1].restore()
            await self._orphans.join()
        finally:
            await self._wire.close()

    def _queue(self) -> HoldingQueue | None:
        """The calling crawler's. It is put in place by the first request that comes to us."""
        if (crawler := calling_crawler()) and crawler not in self._queues:
            self._queues[crawler] = HoldingQueue(crawler, self._executor, self._new_frontier())
        return self._queues.get(crawler)

    def _message(
        self,
        method: str,
        url: str,
        body: bytes | None,
        session: Session | None,
        proxy_info: ProxyInfo | None,
    ) -> Message:
        # An API has its own cookies and proxies, and the crawler's proxies must not see the key.
        if self._executor.is_api:
            return Message(method, url, body)
        return Message(method, url, body, session, proxy_info.url if proxy_info else None)

    def _new_fetch(self, request: Request) -> Fetch:
        own = request.user_data.get(_PARAMS) or {}
        if not isinstance(own, Mapping):
            raise InvalidRequest(f"{_PARAMS} must be a dict, like {{'js_render': True}}")
        params, headers = {**self._params, **own}, self._with_defaults(request.headers)
        return self._executor.fetch(
            request.method, request.url, params=params, headers=headers, bought=_bought(request)
        )

    def _with_defaults(self, headers: Mapping[str, str]) -> Mapping[str, str]:
        return self._headers | HttpHeaders(dict(headers))

    async def _run(self, fetch: Fetch, message: Message) -> Exchange:
        async def work() -> Exchange:
            exchange = Exchange(self._wire, fetch, message)
            await exchange.run()
            return exchange

        session = message.session.id if message.session else ""
        return await self._orphans.run(fetch, [message.body or b"", session.encode()], work)


async def _outlast(running: Coroutine[Any, Any, Exchange], timeout: timedelta) -> Exchange:
    """Absorbs the cancellation that Crawlee's timer sends after `timeout`.

    That timer raises its `TimeoutError` only if the cancellation comes back out of `crawl`.
    """
    task, due = asyncio.create_task(running), time.monotonic() + timeout.total_seconds()
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        if time.monotonic() < due - _TIMER_SLACK:
            task.cancel()
            raise
    return await task


def _bought(request: Request) -> list[str]:
    routes = request.user_data.get(_BOUGHT)
    return list(map(str, routes)) if isinstance(routes, list) else []


def _poses_as_a_page(exchange: Exchange) -> bool:
    """Whether it got a bad or a missing page whose status does not give it away."""
    answer = exchange.answer
    return answer is not None and answer.status_code < 300 and exchange.fetch.holds_a_rejected_page


def _failure(exchange: Exchange) -> CallFailed:
    report = exchange.fetch.report()
    error = CallFailed(report) if report.tries else NotSent(report)
    error.response = exchange.answer or exchange.undecoded
    return error
