"""One try on the wire, through httpx's transport, which resends nothing by itself."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from ssl import SSLContext

import httpx
from crawlee import HttpHeaders
from crawlee.sessions import Session, SessionCookies

from .._cache import Sender
from .._coding import TooLarge
from .._core import is_public_suffix
from .._diagnose import head_size
from .._executor import Attempt, Executor, Fetch, Wait
from .._httpx import (
    UNPOOLED,
    AnswerTooLarge,
    decoded,
    retire_connection,
    sent_failure,
    unsent_failure,
)

_COOKIE_DOMAIN = re.compile(r";\s*domain\s*=([^;]*)", re.IGNORECASE)
_MOST_REDIRECTS = 20
_LONGEST_CONNECT = 30
# A crawl may meet any number of hosts and proxies, and each idle connection is an open file.
_POOLED = httpx.Limits(max_connections=None, max_keepalive_connections=100)
_MOST_POOLS = 64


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
        self._users: Counter[httpx.AsyncHTTPTransport] = Counter()

    @asynccontextmanager
    async def pool(
        self, proxy: str | None, attempt: Attempt
    ) -> AsyncIterator[httpx.AsyncHTTPTransport]:
        key, limits = (
            (proxy, attempt.new_connection),
            UNPOOLED if attempt.new_connection else _POOLED,
        )
        pool = self._pools.pop(key, None) or httpx.AsyncHTTPTransport(
            self._tls, proxy=proxy, limits=limits
        )
        self._pools[key] = pool
        self._users[pool] += 1
        try:
            if len(self._pools) > _MOST_POOLS:
                await self._close_the_least_recent()
            yield pool
        finally:
            self._users -= Counter([pool])

    async def _close_the_least_recent(self) -> None:
        if key := next((key for key, it in self._pools.items() if not self._users[it]), None):
            await self._pools.pop(key).aclose()

    async def close(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()


@dataclass
class Exchange:
    """One fetch's tries, and the answer for the caller if the last one's came whole."""

    wire: Wire
    fetch: Fetch
    message: Message
    answer: Answer | None = None
    undecoded: Answer | None = None
    head: httpx.Response | None = None
    redirected: bool = False
    wire_bytes: int = 0

    def __len__(self) -> int:
        return len(answer.body) if (answer := self.answer or self.undecoded) else 0

    @property
    def _proxy(self) -> str | None:
        return self.fetch.proxy or self.message.proxy

    @property
    def _keeps_cookies(self) -> bool:
        return self.message.session is not None and self.wire.store_cookies

    async def run(self) -> None:
        # A fetch that comes back from a wait may end with no further try.
        message, self.answer = self.message, self.fetch.answer
        jar = message.session.cookies if message.session else None
        if message.body or (jar and jar.get_cookie_string(message.url)):
            self.fetch.bypass_cache()
        self.fetch.sender = Sender(message.proxy, self._keeps_cookies)
        await self.fetch.run_async(self._send)
        if hit := self.fetch.hit:
            url, headers = hit.final_url or message.url, HttpHeaders(dict(hit.headers))
            self.answer = Answer(url, "HTTP/1.1", hit.status, headers, hit.body)

    async def _send(self, attempt: Attempt) -> Wait | None:
        async with self.wire.pool(self._proxy, attempt) as pool:
            return await self._try(attempt, pool)

    async def _try(self, attempt: Attempt, pool: httpx.AsyncHTTPTransport) -> Wait | None:
        self.answer, self.head, self.redirected, self.wire_bytes = None, None, False, 0
        try:
            head, body = await asyncio.wait_for(self._request(attempt, pool), attempt.timeout)
            wait = self._answered(head, body)
            if self.fetch.retires_connection:
                retire_connection(head)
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
        fetch, executor = self.fetch, self.wire.executor
        status, raw, headers = head.status_code, head.headers.raw, dict(head.headers)
        url = str(head.url) if self.redirected else fetch.final_url(raw) or self.message.url
        try:
            body = decoded(head, body, executor.max_answer_bytes)
        except httpx.DecodingError:
            fetch.bypass_cache()
            if head.is_success:  # An error's status is enough.
                self.undecoded = Answer(url, head.http_version, status, HttpHeaders(headers), body)
                raise
        if not head.is_success:  # An API's error may quote the request.
            headers = {name: executor.redact(value) for name, value in headers.items()}
            body = executor.redact(body)
        moved = url if self.redirected else None
        wait = fetch.answered(status, raw, body, wire_bytes=self.wire_bytes, redirected_to=moved)
        if page := fetch.unwrapped:
            url, status, body = page.final_url or self.message.url, page.status, page.body
            headers = dict(httpx.Headers([(k.encode(), v.encode()) for k, v in page.headers]))
        answer = Answer(url, head.http_version, status, HttpHeaders(headers), body)
        if fetch.got_an_unreadable_envelope:
            self.undecoded = answer
        else:
            self.answer = fetch.keep(answer)
        return wait

    async def _request(
        self, attempt: Attempt, pool: httpx.AsyncHTTPTransport
    ) -> tuple[httpx.Response, bytes]:
        headers = httpx.Headers({"Accept": "*/*", "Accept-Encoding": "gzip, deflate"})
        headers.update([(name.encode(), value) for name, value in self.fetch.headers])
        # Connecting must give up first, for only then is it known that nothing was sent.
        timeouts = {"connect": min(attempt.timeout / 2, _LONGEST_CONNECT)}
        method, body = self.message.method, self.message.body
        if self.fetch.is_downloading:
            method, body = "GET", None
        elif json := self.fetch.json(body or b"", None):
            method, body = "POST", json
        request = httpx.Request(
            method, self.fetch.url, headers=headers, content=body, extensions={"timeout": timeouts}
        )
        if self.fetch.is_api:  # Not through a client, which would log the URL with its key.
            return await self._hop(request, pool.handle_async_request)
        return await self._follow(request, pool)

    async def _follow(
        self, request: httpx.Request, pool: httpx.AsyncHTTPTransport
    ) -> tuple[httpx.Response, bytes]:
        """Follows a site's redirects, with the session's cookies at each."""
        # This client only works out each next request; the pool outlives it.
        client = httpx.AsyncClient(transport=pool, trust_env=False)
        session, home, own_cookie = self.message.session, request.url, request.headers.get("cookie")
        # What the site sets holds for this try's redirects, whether or not a session keeps it.
        jar = session.cookies if session and self.wire.store_cookies else SessionCookies()
        for _ in range(_MOST_REDIRECTS + 1):
            url = request.url
            is_home = (url.scheme, url.netloc) == (home.scheme, home.netloc)
            given = (
                own_cookie
                if own_cookie and is_home
                else _cookies(session.cookies if session else None, url)
            )
            if given:
                self.fetch.bypass_cache()
            request.headers.pop("cookie", None)
            set_here = "" if given and not self.redirected else _cookies(jar, url)
            if cookie := _merged(given, set_here):
                request.headers["cookie"] = cookie

            head, body = await self._hop(request, lambda it: client.send(it, stream=True))
            cookies = map(_within_its_site, head.headers.get_list("set-cookie"))
            jar.extract_cookies_from_headers(str(url), list(cookies))
            if head.next_request is None:
                return head, body
            if "set-cookie" in head.headers:
                # The cache would see only the last hop's headers.
                self.fetch.bypass_cache()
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
        body = bytearray()
        async for chunk in head.stream:
            body += chunk
            self.wire_bytes += len(chunk)
            if len(body) > self.fetch.max_wire_bytes:
                raise AnswerTooLarge(str(TooLarge()))
        return head, bytes(body)

    def _name(self, error: Exception) -> str:
        """The core's name for the way in which the try failed."""
        unsent = unsent_failure(error, via_proxy=self._proxy is not None)
        if isinstance(error, httpx.TooManyRedirects) or (self.redirected and unsent == "malformed"):
            return "redirects"
        # After a redirect, the request has been sent once whatever happens next.
        if unsent and (not self.redirected or unsent in ("certificate", "tls")):
            return unsent
        if isinstance(error, asyncio.TimeoutError):
            return "read-timeout"
        return sent_failure(error, answer_began=self.head is not None)


def _cookies(jar: SessionCookies | None, url: httpx.URL) -> str:
    return jar.get_cookie_string(str(url)) if jar else ""


def _within_its_site(set_cookie: str) -> str:
    """A cookie for a public suffix, such as `co.uk`, becomes one for its own host alone."""

    def kept(domain: re.Match[str]) -> str:
        return "" if is_public_suffix(domain[1].strip(' \t".').lower()) else domain[0]

    return _COOKIE_DOMAIN.sub(kept, set_cookie)


def _merged(given: str, newer: str) -> str:
    """One `Cookie` header, in which a newer cookie takes the place of one with its name."""
    names = {it.partition("=")[0] for it in newer.split("; ")}
    kept = [it for it in given.split("; ") if it.partition("=")[0] not in names]
    return "; ".join(filter(None, [*kept, newer]))
