"""Crawlee's `HttpClient`, as a driver of the gate."""

import json
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from datetime import timedelta
from ssl import SSLContext

from crawlee import HttpHeaders, Request
from crawlee.http_clients import HttpClient, HttpCrawlingResult, HttpResponse
from crawlee.proxy_configuration import ProxyInfo
from crawlee.sessions import Session
from crawlee.statistics import Statistics

from .._errors import CallFailed, InvalidRequest, NotSent
from .._gate import Gate
from .._policy import Policy
from .._report import Report, Usage
from ._flight import Ending, Flights
from ._wire import Message, Wire

_PARAMS = "retrywise_params"
_REPORT = "retrywise"


class RetrywiseHttpClient(HttpClient):
    """Fetches a crawler's pages through `provider`, `zenrows` or `direct`, under one policy.

    A request that ends without a page reaches `failed_request_handler` as `CallFailed`.

    Args:
        api_key: The default is the provider's variable, such as `ZENROWS_API_KEY`.
        base_url: Another address for the API, such as the sandbox's.
        policy: The default is the provider's own preset.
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
        params: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
        pass_statuses: Iterable[int] = (),
        verify: SSLContext | bool = True,
        persist_cookies_per_session: bool = True,
    ) -> None:
        super().__init__(persist_cookies_per_session=persist_cookies_per_session)
        self._gate = Gate(provider, policy, key=api_key, base_url=base_url)
        self._params = dict(params or {})
        self._headers = HttpHeaders(dict(headers or {}))
        self._pass_statuses = frozenset(pass_statuses)
        self._wire = Wire(self._gate, verify, store_cookies=persist_cookies_per_session)
        self._flights = Flights()

    def usage(self) -> Usage:
        """What this client has spent, and what it is doing now."""
        return self._gate.usage()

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
        params = request.user_data.get(_PARAMS) or {}
        if not isinstance(params, Mapping):
            raise InvalidRequest(f"{_PARAMS} must be a dict, like {{'js_render': True}}")
        message = self._message(request.method, request.url, request.payload, session, proxy_info)
        ending = await self._call(message, request.headers, params, timeout)

        report, answer = ending.report, ending.answer
        request.user_data[_REPORT] = report.to_dict()
        if answer is None:
            raise _failure(report)
        if statistics:
            statistics.register_status_code(answer.status_code)
        request.loaded_url = answer.url
        if report.reason == "success" or answer.status_code in self._pass_statuses:
            return HttpCrawlingResult(http_response=answer)
        # Crawlee retires a session only when it rotates one, which we have turned off.
        if message.session and message.session.is_blocked_status_code(
            status_code=answer.status_code
        ):
            message.session.retire()
        raise _failure(report)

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
        """Gives the last try's answer whatever its status, or raises `CallFailed` if none came."""
        message = self._message(method, url, payload, session, proxy_info)
        ending = await self._call(message, headers or {}, {}, None)
        if ending.answer is None:
            raise _failure(ending.report)
        return ending.answer

    @asynccontextmanager
    async def stream(
        self,
        url: str,
        *,
        method: str = "GET",
        headers: HttpHeaders | dict[str, str] | None = None,
        payload: bytes | None = None,
        session: Session | None = None,
        proxy_info: ProxyInfo | None = None,
        timeout: timedelta | None = None,
    ) -> AsyncIterator[HttpResponse]:
        """As `send_request`. The body is read first, since a cut one decides the try's verdict."""
        yield await self.send_request(
            url,
            method=method,
            headers=headers,
            payload=payload,
            session=session,
            proxy_info=proxy_info,
        )

    async def cleanup(self) -> None:
        """Lets the tries in flight finish, then closes the connections."""
        try:
            await self._flights.land()
        finally:
            await self._wire.close()

    def _message(
        self,
        method: str,
        url: str,
        body: bytes | None,
        session: Session | None,
        proxy_info: ProxyInfo | None,
    ) -> Message:
        # An API has its own cookies and proxies, and the crawler's proxies must not see the key.
        if self._gate.is_api:
            return Message(method, url, body)
        return Message(method, url, body, session, proxy_info.url if proxy_info else None)

    async def _call(
        self,
        message: Message,
        headers: HttpHeaders | dict[str, str],
        params: Mapping[str, object],
        navigation_timeout: timedelta | None,
    ) -> Ending:
        headers = dict(self._headers | HttpHeaders(dict(headers)))
        params = {**self._params, **params}
        call = self._gate.call(message.method, message.url, params=params, headers=headers)
        identity = (
            message.method,
            message.url,
            message.body,
            message.session and message.session.id,
            json.dumps([headers, params], sort_keys=True, default=str),
        )
        seconds = None if navigation_timeout is None else navigation_timeout.total_seconds()
        return await self._flights.run(identity, call, self._wire.sender(message), seconds)


def _failure(report: Report) -> CallFailed:
    return CallFailed(report) if report.tries else NotSent(report)
