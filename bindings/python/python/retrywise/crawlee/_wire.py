"""One try on the wire, through httpx's transport, which resends nothing by itself."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from ssl import SSLContext

import httpx
from crawlee import HttpHeaders
from crawlee.sessions import Session

from .._diagnose import head_size
from .._gate import Call, Gate
from .._httpx_errors import unsent_failure

_MOST_REDIRECTS = 20
_LONGEST_CONNECT = 30


@dataclass(frozen=True, slots=True)
class Message:
    """What every try of a call sends, besides the URL and headers that the gate gives it."""

    method: str
    url: str
    body: bytes | None
    session: Session | None = None
    proxy: str | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Answer:
    """A whole answer, as Crawlee's `HttpResponse`. `url` is the target's, after redirects."""

    url: str
    http_version: str
    status_code: int
    headers: HttpHeaders = field(repr=False)
    body: bytes = field(repr=False)

    async def read(self) -> bytes:
        return self.body

    async def read_stream(self) -> AsyncIterator[bytes]:
        yield self.body


SendOnce = Callable[[Call, float], Awaitable[Answer | None]]
"""Sends one try within a timeout and settles it. Gives its answer, if that came whole."""


class Wire:
    """A pool of connections for each proxy."""

    def __init__(self, gate: Gate, verify: SSLContext | bool, *, store_cookies: bool) -> None:
        self._gate, self._store_cookies = gate, store_cookies
        self._tls = httpx.create_ssl_context(verify=verify)
        self._pools: dict[str | None, httpx.AsyncHTTPTransport] = {}

    def sender(self, message: Message) -> SendOnce:
        if message.proxy not in self._pools:
            unbounded = httpx.Limits(max_connections=None)  # The gate's slots are the bound.
            self._pools[message.proxy] = httpx.AsyncHTTPTransport(
                verify=self._tls, proxy=message.proxy, limits=unbounded
            )
        pool = self._pools[message.proxy]
        return _Try(self._gate, pool, message, self._store_cookies).send

    async def close(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()


class _TooLarge(Exception):
    pass


@dataclass
class _Try:
    gate: Gate
    pool: httpx.AsyncHTTPTransport
    message: Message
    store_cookies: bool
    head: httpx.Response | None = None
    redirected: bool = False
    wire_bytes: int = 0

    async def send(self, call: Call, timeout: float) -> Answer | None:
        self.head, self.redirected, self.wire_bytes = None, False, 0
        try:
            head, body = await asyncio.wait_for(self._fetch(call, timeout), timeout)
        except (httpx.RequestError, httpx.InvalidURL, asyncio.TimeoutError, _TooLarge) as error:
            call.failed(
                self._name(error),
                status=self.head.status_code if self.head else None,
                headers=self.head.headers.raw if self.head else (),
                wire_bytes=self.wire_bytes,
            )
            return None

        status, raw = head.status_code, head.headers.raw
        call.answered(status, raw, body, wire_bytes=self.wire_bytes, redirected=self.redirected)
        headers = dict(head.headers)
        if not head.is_success:  # An API's error may quote the request.
            headers = {name: self.gate.redact(value) for name, value in headers.items()}
            body = self.gate.redact(body)
        url = str(head.url) if self.redirected else call.final_url(raw) or self.message.url
        return Answer(url, head.http_version, status, HttpHeaders(headers), body)

    async def _fetch(self, call: Call, timeout: float) -> tuple[httpx.Response, bytes]:
        headers = httpx.Headers({"Accept": "*/*", "Accept-Encoding": "gzip, deflate"})
        headers.update([(name.encode(), value) for name, value in call.headers])
        # Connecting must give up first, for only then is it known that nothing was sent.
        timeouts = {"connect": min(timeout / 2, _LONGEST_CONNECT)}
        request = httpx.Request(
            self.message.method,
            call.url,
            headers=headers,
            content=self.message.body,
            extensions={"timeout": timeouts},
        )
        if self.gate.is_api:  # Not through a client, which would log the URL with its key.
            return await self._hop(request, self.pool.handle_async_request)
        return await self._follow(request)

    async def _follow(self, request: httpx.Request) -> tuple[httpx.Response, bytes]:
        """Follows a site's redirects, with the session's cookies at each."""
        # This client only works out each next request; the pool outlives it.
        client = httpx.AsyncClient(transport=self.pool, trust_env=False)
        session, home, own_cookie = self.message.session, request.url, request.headers.get("cookie")
        for _ in range(_MOST_REDIRECTS + 1):
            url = request.url
            if own_cookie and (url.scheme, url.netloc) == (home.scheme, home.netloc):
                request.headers["cookie"] = own_cookie
            elif session:  # Without one, the client's own cookies last for this try.
                request.headers.pop("cookie", None)
                if cookie := session.cookies.get_cookie_string(str(url)):
                    request.headers["cookie"] = cookie

            head, body = await self._hop(request, lambda it: client.send(it, stream=True))
            if session and self.store_cookies:
                received = head.headers.get_list("set-cookie")
                session.cookies.extract_cookies_from_headers(str(url), received)
            if head.next_request is None:
                return head, body
            request, self.head, self.redirected = head.next_request, None, True
        raise httpx.TooManyRedirects("the redirects do not end")

    async def _hop(
        self, request: httpx.Request, send: Callable[[httpx.Request], Awaitable[httpx.Response]]
    ) -> tuple[httpx.Response, bytes]:
        self.head = head = await send(request)
        body = bytearray()
        try:
            async for chunk in head.aiter_bytes():
                body += chunk
                if len(body) > self.gate.max_answer_bytes:
                    raise _TooLarge
        finally:
            sent = len(request.url.raw_path) + int(request.headers.get("content-length", 0))
            heads = head_size(request.headers.raw) + head_size(head.headers.raw)
            self.wire_bytes += sent + heads + head.num_bytes_downloaded
            await head.aclose()
        return head, bytes(body)

    def _name(self, error: Exception) -> str:
        """The core's name for the way in which the try failed."""
        unsent = unsent_failure(error, via_proxy=self.message.proxy is not None)
        if isinstance(error, httpx.TooManyRedirects) or (self.redirected and unsent == "malformed"):
            return "redirects"
        # After a redirect, the request has been sent once whatever happens next.
        if unsent and (not self.redirected or unsent == "certificate"):
            return unsent
        if isinstance(error, asyncio.TimeoutError | httpx.TimeoutException):
            return "read-timeout"
        if isinstance(error, _TooLarge):
            return "too-large"
        if isinstance(error, httpx.DecodingError):
            return "undecodable"
        return "cut-body" if self.head else "reset"
