"""The policy for any `httpx` client: any site, with or without a proxy."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import aclosing, closing
from typing import Any, Generic, TypeVar
from urllib.request import getproxies

import httpx

from ._cache import Sender
from ._coding import TooLarge, UnknownCoding
from ._diagnose import head_size
from ._errors import InvalidRequest, NotSent, PolicyError
from ._executor import AsyncioSleeper, Attempt, Executor, Sleeper, Wait
from ._fork import renew_after_fork
from ._httpx import (
    UNPOOLED,
    AnswerTooLarge,
    decoded,
    retire_connection,
    sent_failure,
    unsent_failure,
)
from ._policy import Policy
from ._proxies import proxy_for
from ._redirects import first_url, last_hop, next_hop
from ._report import Usage

__all__ = ["AnswerTooLarge", "AsyncRetryTransport", "RequestNotSent", "RetryTransport"]

_Inner = TypeVar("_Inner")
_WEB = ("http", "https")
_PHASES = ("connect", "read", "write", "pool")
# Every client has these unless it is told otherwise, and they would cut each slow page short.
_STOCK_TIMEOUTS = httpx.Timeout(5.0).as_dict()


class RequestNotSent(NotSent, httpx.TransportError):
    """`NotSent`, in a form that `except httpx.TransportError` catches too."""


class _Transport(Generic[_Inner]):
    _make: Callable[..., _Inner]

    def __init__(
        self,
        policy: Policy | str | None = None,
        *,
        transport: _Inner | None = None,
        stream: bool = False,
        **options: Any,
    ) -> None:
        """`options`, such as `proxy` and `verify`, are for the httpx transport underneath, unless
        you give a `transport` of your own. With `stream`, a 2xx body is handed over unread, so a
        break in it is not retried.
        """
        if "retries" in options:
            raise PolicyError("retries would add a second retry layer; use Policy(retries=...)")
        if transport is not None and options:
            raise PolicyError(f"give {', '.join(options)} to your own transport instead")
        self._executor, self._stream, self._options = Executor("direct", policy), stream, options
        # httpx reads no proxy variable for a client that is given a transport.
        is_routed = transport is not None or options.get("proxy") or options.get("uds")
        self._ambient = {} if is_routed or not options.get("trust_env", True) else getproxies()
        self._inners: dict[tuple[str | None, bool], _Inner]
        if transport is None:
            self._renew()
            renew_after_fork(self)
        else:
            self._inners = {(None, False): transport, (None, True): transport}
        inner = self._inners[None, False]
        is_stock = type(inner) in (httpx.HTTPTransport, httpx.AsyncHTTPTransport)
        self._sender = Sender(_proxy_of(inner), keeps_cookies=True, hides_cookies=not is_stock)

    def usage(self) -> Usage:
        """What has been spent, and what is in flight."""
        return self._executor.usage()

    def _start(self, request: httpx.Request) -> _Exchange:
        ambient = self._ambient_proxy(request)
        proxy, has_a_login = self._options.get("proxy") or ambient, self._options.get("cert")
        exchange = _Exchange(self._executor, request, self._stream, bool(proxy))
        has_a_body = not isinstance(request.stream, httpx.ByteStream) or any(request.stream)
        if self._stream or has_a_body or has_a_login:
            exchange.fetch.bypass_cache()
        exchange.fetch.sender = self._sender._replace(proxy=ambient or self._sender.proxy)
        return exchange

    def _renew(self) -> None:
        self._inners = {(None, False): self._make(**self._options)}

    def _ambient_proxy(self, request: httpx.Request) -> str | None:
        return proxy_for(str(request.url), self._ambient) if self._ambient else None

    def _inner(self, request: httpx.Request, attempt: Attempt) -> _Inner:
        proxy = self._ambient_proxy(request)
        if (key := (proxy, attempt.new_connection)) not in self._inners:
            options = {**self._options, "proxy": proxy} if proxy else dict(self._options)
            if attempt.new_connection:
                options["limits"] = UNPOOLED
            self._inners[key] = self._make(**options)
        return self._inners[key]


class RetryTransport(_Transport[httpx.BaseTransport], httpx.BaseTransport):
    """Gives an `httpx.Client` the policy, `standard` unless another is named."""

    _make = httpx.HTTPTransport

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        if request.url.scheme not in _WEB:
            return self._inners[None, False].handle_request(request)
        exchange = self._start(request)

        def send(attempt: Attempt) -> Wait | None:
            try:
                head = self._inner(request, attempt).handle_request(exchange.begin(attempt))
                if not exchange.wants_body(head):
                    return exchange.answered(head)
                assert isinstance(head.stream, httpx.SyncByteStream)
                with closing(head):
                    for chunk in head.stream:
                        exchange.take(chunk)
                    return exchange.answered(head)
            except httpx.RequestError as error:
                return exchange.failed(error)

        exchange.fetch.run(send)
        return exchange.result()

    def close(self) -> None:
        for inner in set(self._inners.values()):
            inner.close()


class AsyncRetryTransport(_Transport[httpx.AsyncBaseTransport], httpx.AsyncBaseTransport):
    """Gives an `httpx.AsyncClient` the policy, on asyncio or Trio."""

    _make = httpx.AsyncHTTPTransport

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if request.url.scheme not in _WEB:
            return await self._inners[None, False].handle_async_request(request)
        exchange = self._start(request)

        async def send(attempt: Attempt) -> Wait | None:
            try:
                inner = self._inner(request, attempt)
                head = await inner.handle_async_request(exchange.begin(attempt))
                if not exchange.wants_body(head):
                    return exchange.answered(head)
                assert isinstance(head.stream, httpx.AsyncByteStream)
                async with aclosing(head):
                    async for chunk in head.stream:
                        exchange.take(chunk)
                    return exchange.answered(head)
            except httpx.RequestError as error:
                return exchange.failed(error)

        await exchange.fetch.run_async(send, _sleeper())
        return exchange.result()

    async def aclose(self) -> None:
        for inner in set(self._inners.values()):
            await inner.aclose()


def _sleeper() -> Sleeper:
    try:
        return AsyncioSleeper()
    except RuntimeError:
        from ._trio import TrioSleeper

        return TrioSleeper()


class _Exchange:
    """All of a call but its I/O, which is the same with and without `await`."""

    def __init__(
        self, executor: Executor, request: httpx.Request, stream: bool, via_proxy: bool
    ) -> None:
        self._request, self._via_proxy = request, via_proxy
        self._limit = executor.max_answer_bytes
        timeouts = request.extensions.get("timeout", {})
        self._timeouts = {} if timeouts == _STOCK_TIMEOUTS else timeouts
        self._response: httpx.Response | None = None
        self._error: httpx.RequestError | None = None
        retries = None if isinstance(request.stream, httpx.ByteStream) else 0
        self._first_url = first_url(last_hop.get(), request.method, str(request.url))
        try:
            self.fetch = executor.fetch(
                request.method,
                str(request.url),
                headers=request.headers.raw,
                retries=retries,
                strict=False,
                first_url=self._first_url,
            )
        except InvalidRequest as error:
            raise httpx.LocalProtocolError(str(error)) from error
        self._stream = stream and not self.fetch.needs_the_body

    def begin(self, attempt: Attempt) -> httpx.Request:
        """Starts a try. The policy's timeout stands in wherever the client has none."""
        self._head: httpx.Response | None = None
        self._body = bytearray()
        self._is_late = False
        has_own = self._timeouts.get("read") is not None
        self._deadline = None if has_own else time.monotonic() + attempt.timeout
        timeouts = {phase: self._timeouts.get(phase) or attempt.timeout for phase in _PHASES}
        self._request.extensions = {**self._request.extensions, "timeout": timeouts}
        return self._request

    def wants_body(self, head: httpx.Response) -> bool:
        self._head = head
        is_a_tunnel = self._request.method == "CONNECT" or head.is_informational
        return not (is_a_tunnel or (self._stream and head.is_success))

    def take(self, chunk: bytes) -> None:
        self._body += chunk
        if len(self._body) > self.fetch.max_wire_bytes:
            raise AnswerTooLarge(str(TooLarge()))
        if self._is_late:
            raise httpx.ReadTimeout("the answer did not end within the timeout")
        # If this chunk is the last, the page is whole and paid for, so it is kept.
        self._is_late = self._deadline is not None and time.monotonic() > self._deadline

    def answered(self, head: httpx.Response) -> Wait | None:
        self._response, self._error = head, None
        page = self._page(head) if self.wants_body(head) else None
        status, headers = head.status_code, head.headers.raw
        url, location = str(self._request.url), head.headers.get("Location")
        last_hop.set(next_hop(self._first_url, url, status, location))
        wait = self.fetch.answered(status, headers, page, wire_bytes=self._wire_bytes())
        if self.fetch.retires_connection:
            retire_connection(head)
        return wait

    def _page(self, head: httpx.Response) -> bytes:
        """Makes a response of what was read, which the client can decode or else need not."""
        body = bytes(self._body)
        self._response = response = httpx.Response(
            head.status_code,
            headers=head.headers,
            stream=httpx.ByteStream(body),
            extensions=head.extensions,
        )
        try:
            page = decoded(head, body, self._limit)
        except httpx.DecodingError as error:
            self.fetch.bypass_cache()
            if isinstance(error.__cause__, UnknownCoding):  # httpx hands that to its caller.
                return body
            del response.headers["Content-Encoding"]
            if not head.is_success:  # An error's status is enough.
                return body
            response.read()
            vars(error)["response"] = response
            raise
        if body and page is body:
            response.headers.pop("Content-Encoding", None)
        return page

    def failed(self, error: httpx.RequestError) -> Wait | None:
        self._error, head = error, self._head
        if unsent := unsent_failure(error, via_proxy=self._via_proxy):
            return self.fetch.failed(unsent)
        failure = sent_failure(error, answer_began=head is not None)
        status, headers = (None, []) if head is None else (head.status_code, head.headers.raw)
        return self.fetch.failed(
            failure, status=status, headers=headers, wire_bytes=self._wire_bytes()
        )

    def result(self) -> httpx.Response:
        report = self.fetch.report()
        if hit := self.fetch.hit:
            headers = [(name.encode(), value.encode()) for name, value in hit.headers]
            stream = httpx.ByteStream(hit.body)
            self._response = httpx.Response(hit.status, headers=headers, stream=stream)
        if report.reason == "spend_cap" and isinstance(self._error, AnswerTooLarge):
            self._error = None
        outcome = self._error or self._response or RequestNotSent(report)
        vars(outcome)["report"] = report
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _wire_bytes(self) -> int:
        request = self._request
        length = request.headers.get("Content-Length", "")
        sent = len(request.url.raw_path) + head_size(request.headers.raw)
        received = 0 if self._head is None else head_size(self._head.headers.raw) + len(self._body)
        return sent + (int(length) if length.isdigit() else 0) + received


def _proxy_of(transport: object) -> str | None:
    """The proxy of one of httpx's transports, with its login. Only the pool underneath knows it."""
    pool = getattr(transport, "_pool", None)
    if (url := getattr(pool, "_proxy_url", None)) is None:
        return None
    login = getattr(pool, "_proxy_auth", None) or getattr(pool, "_proxy_headers", None)
    return f"{bytes(url).decode()}#{login}" if login else bytes(url).decode()
