"""One try on the wire, through httpx's transport, which resends nothing by itself."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from ssl import SSLContext

import httpx
from crawlee import HttpHeaders
from crawlee.sessions import Session

from .._diagnose import head_size
from .._executor import Attempt, Executor, Fetch, Wait
from .._httpx import UNPOOLED, AnswerTooLarge, sent_failure, socket_of, unsent_failure

_MOST_REDIRECTS = 20
_LONGEST_CONNECT = 30


@dataclass(frozen=True, slots=True)
class Message:
    """What every try of a fetch sends, besides the URL and headers that the core gives it."""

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


class Wire:
    """A pool of connections for each proxy."""

    def __init__(
        self, executor: Executor, verify: SSLContext | bool, *, store_cookies: bool
    ) -> None:
        self.executor, self.store_cookies = executor, store_cookies
        self._tls = httpx.create_ssl_context(verify=verify)
        self._pools: dict[tuple[str | None, bool], httpx.AsyncHTTPTransport] = {}

    def pool(self, proxy: str | None, attempt: Attempt) -> httpx.AsyncHTTPTransport:
        key = proxy, attempt.new_connection
        if key not in self._pools:
            # The policy's slots are the bound.
            limits = UNPOOLED if attempt.new_connection else httpx.Limits(max_connections=None)
            self._pools[key] = httpx.AsyncHTTPTransport(self._tls, proxy=proxy, limits=limits)
        return self._pools[key]

    async def close(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()


@dataclass
class Exchange:
    """One fetch's tries, and the last one's answer if that came whole."""

    wire: Wire
    fetch: Fetch
    message: Message
    answer: Answer | None = None
    wait: Wait | None = None
    """The wait that the fetch left at, if it is not over."""
    head: httpx.Response | None = None
    redirected: bool = False
    wire_bytes: int = 0

    def __len__(self) -> int:
        return len(self.answer.body) if self.answer else 0

    async def send(self, attempt: Attempt) -> Wait | None:
        self.answer, self.head, self.redirected, self.wire_bytes = None, None, False, 0
        try:
            head, body = await asyncio.wait_for(self._request(attempt), attempt.timeout)
            wait = self._answered(head, body)
            if self.fetch.retires_connection and (socket := socket_of(head)):
                await socket.aclose()
            return wait
        except (httpx.RequestError, httpx.InvalidURL, asyncio.TimeoutError) as error:
            return self.fetch.failed(
                self._name(error),
                status=self.head.status_code if self.head else None,
                headers=self.head.headers.raw if self.head else (),
                wire_bytes=self.wire_bytes,
            )
        finally:
            if self.head:
                await self.head.aclose()

    def _answered(self, head: httpx.Response, body: bytes) -> Wait | None:
        fetch, redact = self.fetch, self.wire.executor.redact
        status, raw = head.status_code, head.headers.raw
        wait = fetch.answered(
            status, raw, body, wire_bytes=self.wire_bytes, redirected=self.redirected
        )
        headers = dict(head.headers)
        if not head.is_success:  # An API's error may quote the request.
            headers = {name: redact(value) for name, value in headers.items()}
            body = redact(body)
        url = str(head.url) if self.redirected else fetch.final_url(raw) or self.message.url
        self.answer = Answer(url, head.http_version, status, HttpHeaders(headers), body)
        return wait

    async def _request(self, attempt: Attempt) -> tuple[httpx.Response, bytes]:
        headers = httpx.Headers({"Accept": "*/*", "Accept-Encoding": "gzip, deflate"})
        headers.update([(name.encode(), value) for name, value in self.fetch.headers])
        # Connecting must give up first, for only then is it known that nothing was sent.
        timeouts = {"connect": min(attempt.timeout / 2, _LONGEST_CONNECT)}
        request = httpx.Request(
            self.message.method,
            self.fetch.url,
            headers=headers,
            content=self.message.body,
            extensions={"timeout": timeouts},
        )
        pool = self.wire.pool(self.message.proxy, attempt)
        if self.wire.executor.is_api:  # Not through a client, which would log the URL with its key.
            return await self._hop(request, pool.handle_async_request)
        return await self._follow(request, pool)

    async def _follow(
        self, request: httpx.Request, pool: httpx.AsyncHTTPTransport
    ) -> tuple[httpx.Response, bytes]:
        """Follows a site's redirects, with the session's cookies at each."""
        # This client only works out each next request; the pool outlives it.
        client = httpx.AsyncClient(transport=pool, trust_env=False)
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
            if session and self.wire.store_cookies:
                received = head.headers.get_list("set-cookie")
                session.cookies.extract_cookies_from_headers(str(url), received)
            if head.next_request is None:
                return head, body
            await head.aclose()
            request, self.head, self.redirected = head.next_request, None, True
        raise httpx.TooManyRedirects("the redirects do not end")

    async def _hop(
        self, request: httpx.Request, send: Callable[[httpx.Request], Awaitable[httpx.Response]]
    ) -> tuple[httpx.Response, bytes]:
        self.head = head = await send(request)
        # The stream itself, which keeps its connection until the response is closed.
        assert isinstance(head.stream, httpx.AsyncByteStream)
        sent = len(request.url.raw_path) + int(request.headers.get("content-length", 0))
        self.wire_bytes += sent + head_size(request.headers.raw) + head_size(head.headers.raw)
        limit, raw, body = self.wire.executor.max_answer_bytes, bytearray(), bytearray()
        async for chunk in head.stream:
            raw += chunk
            self.wire_bytes += len(chunk)
            if len(raw) > limit:
                raise AnswerTooLarge("")
        encoded = httpx.Response(200, headers=head.headers, stream=httpx.ByteStream(bytes(raw)))
        for chunk in encoded.iter_bytes():
            body += chunk
            if len(body) > limit:
                raise AnswerTooLarge("")
        return head, bytes(body)

    def _name(self, error: Exception) -> str:
        """The core's name for the way in which the try failed."""
        unsent = unsent_failure(error, via_proxy=self.message.proxy is not None)
        if isinstance(error, httpx.TooManyRedirects) or (self.redirected and unsent == "malformed"):
            return "redirects"
        # After a redirect, the request has been sent once whatever happens next.
        if unsent and (not self.redirected or unsent == "certificate"):
            return unsent
        if isinstance(error, asyncio.TimeoutError):
            return "read-timeout"
        return sent_failure(error, answer_began=self.head is not None)
