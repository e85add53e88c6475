"""The two loops over the core's fetch: one that blocks, and one for any event loop.

A client supplies only a function that sends one try and settles it:

    def send(attempt):
        ...  # send fetch.url, with fetch.headers, once
        return fetch.answered(status, headers, body)  # or: fetch.failed("read-timeout")

    fetch = executor.fetch("GET", url)
    fetch.run(send)  # or: await fetch.run_async(send)
    report = fetch.report()

If the cache has the page, nothing is sent, and `fetch.hit` is that page.
"""

from __future__ import annotations

import asyncio
import json
import os
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any, AnyStr, NamedTuple, Protocol, TypeVar, cast
from urllib.parse import parse_qsl, urlsplit

from . import _core
from ._cache import Hit, Sender, Visit
from ._fork import close_before_fork
from ._page_rules import Page, PageRules, first_to_reject, logger
from ._policy import Duration, Policy, as_policy, as_text, param_text
from ._report import Report, Try, Usage

_Answer = TypeVar("_Answer")
Text = str | bytes
Pairs = Iterable[tuple[Text, Text]]
Headers = Mapping[str, str] | Pairs

# Windows lets no signal interrupt a lock, so a blocking wait is made in parts of this length.
LONGEST_BLOCK = 0.5


class Attempt(NamedTuple):
    """How to send one try."""

    timeout: float
    new_connection: bool


class Wait(NamedTuple):
    """Ask again after `seconds`, or when woken. All but a backoff and the queue hold a host."""

    seconds: float | None
    is_backoff: bool
    is_queued: bool
    is_about_the_host: bool
    is_pace: bool = False


class Sleeper(Protocol):
    def wake(self) -> None:
        """Ends the sleep, or the next. It is called from another fetch's step, on its thread."""

    async def sleep(self, wait: Wait) -> bool:
        """False has the fetch leave instead. It may be run again later."""


class AsyncioSleeper:
    def __init__(self) -> None:
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._woken = asyncio.Event()

    def wake(self) -> None:
        # On the loop's own thread there is no need to write to its wake-up socket.
        if threading.get_ident() == self._thread and self._loop.is_running():
            self._woken.set()
            return
        with suppress(RuntimeError):  # The loop has closed, which is no fault of the waker.
            self._loop.call_soon_threadsafe(self._woken.set)

    async def sleep(self, wait: Wait) -> bool:
        timer = None if wait.seconds is None else self._loop.call_later(wait.seconds, self.wake)
        try:
            await self._woken.wait()
        finally:
            if timer:
                timer.cancel()
        self._woken.clear()
        return True


class Executor:
    """What one client's fetches share: slots, budget, breakers and spend. Safe across threads.

    With no `key`, an API's key comes from its environment variable. `patience` is how long patient
    fetches wait for a pause or a park, and is a run's unless given.
    """

    def __init__(
        self,
        provider: str | os.PathLike[str] = "direct",
        policy: Policy | str | None = None,
        *,
        key: str | None = None,
        base_url: str | None = None,
        patience: Duration | None = None,
    ) -> None:
        length = None if patience is None else as_text(patience)
        policy, provider = as_policy(policy), os.fspath(provider)
        self._native = _core.Engine(provider, policy._native, key, base_url, length)
        for line in self._native.announcements(bool(key)):
            logger.warning("%s", line)
        self._page_rules = policy._page_rules
        self.has_accounts = self._native.has_accounts
        self.provider = provider
        self.is_api = self._native.is_api
        self.base_url = base_url or self._native.default_base_url
        self.retries = self._native.retries
        self.max_answer_bytes = self._native.max_answer_bytes
        self._has_a_cache = self._native.has_a_cache
        if self._has_a_cache:
            close_before_fork(self)

    def fetch(
        self,
        method: str,
        url: str,
        *,
        params: Mapping[str, object] | None = None,
        headers: Headers = (),
        retries: int | None = None,
        extract: str | None = None,
        fallback: bool = False,
        strict: bool = True,
        patient: bool = False,
        is_a_page: bool = True,
        bought: Iterable[str] = (),
        first_url: str | None = None,
        follows_refreshes: bool = False,
    ) -> Fetch:
        """Takes in a fetch of a target URL, or raises `InvalidRequest`.

        `params` are the provider's and `headers` the target's. `extract` is an Extract mode, and
        `fallback` lets Autoparse stand in for it. `strict` refuses what the provider would.
        The user's page checks hold only if it `is_a_page`. `bought` is an earlier run's
        `Fetch.bought`. `first_url` is that of the GET whose redirects have led to this one.
        """
        target = _target(method, url, params, headers, extract)
        way = [*bought], first_url, follows_refreshes
        native = self._native.fetch(target, retries, fallback, strict, patient, is_a_page, way)
        return Fetch(native, self._page_rules if is_a_page else {}, self._has_a_cache)

    def extraction(self, params: Mapping[str, object], mode: str) -> dict[str, str]:
        """The parameters, with those that an Extract mode implies. The URL has no say in that."""
        return dict(self._native.params(_target("GET", "https://example.com/", params, (), mode)))

    def redact(self, text: AnyStr) -> AnyStr:
        """The text with every account's key blanked out."""
        if isinstance(text, bytes):
            return self._native.redact(text)
        return self._native.redact(text.encode(errors="backslashreplace")).decode()

    def blank(self, message: object) -> str:
        """A message without the keys, and without the secrets of any URL in it."""
        return self._native.blank(str(message).encode(errors="backslashreplace").decode())

    def unwrap(self, url: str) -> tuple[str, dict[str, str]]:
        """The target and the parameters in one of the API's own URLs."""
        pairs = parse_qsl(urlsplit(url).query, keep_blank_values=True)
        # That is how `urlencode` writes a bool.
        params = {name: it.lower() if it in ("True", "False") else it for name, it in pairs}
        params.pop(self._native.key_param or "", None)
        return params.pop("url", ""), params

    def usage(self) -> Usage:
        usage = self._native.usage()
        return Usage(*usage[:-1], _money(usage[-1]))

    def _close_cache(self) -> None:
        self._native.close_cache()


class Fetch:
    """Getting one page, from the first try to the report."""

    def __init__(self, native: _core.Fetch, page_rules: PageRules, has_a_cache: bool) -> None:
        self._native, self._page_rules = native, page_rules
        self._visit = Visit(native, page_rules) if has_a_cache else None
        self.hit: Hit | None = None
        """The page, if it came from the cache."""
        self.unwrapped: Hit | None = None
        """What the caller gets in place of the last try's answer, if that was an envelope."""
        self._is_cancelled = False
        self._sleeper: Sleeper | None = None
        self.sending: Future[Any] | None = None
        """A try on another thread. That cannot be stopped, so it keeps its slot until it ends."""
        self.answer: Any = None
        """What `keep` has kept. It is here, since a crawl keeps only the fetch between tries."""
        self.holds_a_rejected_page = False

    @property
    def url(self) -> str:
        """Where the next try goes. It may hold a key, and it changes with the route."""
        return self._native.url()

    @property
    def headers(self) -> list[tuple[str, bytes]]:
        return self._native.headers()

    def json(self, body: bytes, content_type: Text | None) -> bytes | None:
        """What the next try POSTs in place of this body, if its API takes the request as JSON."""
        return self._native.json(body, None if content_type is None else _bytes(content_type))

    @property
    def is_downloading(self) -> bool:
        """Whether the try goes on with a GET of `url`, with no body, for the page itself."""
        return self._native.is_downloading

    @property
    def is_plain(self) -> bool:
        """Whether the next try's request and page travel as they are, with nothing around them."""
        return self._native.is_plain

    @property
    def got_an_unreadable_envelope(self) -> bool:
        """Whether `unwrapped` is the envelope itself, which is no page but may be paid for."""
        return self._native.got_an_unreadable_envelope

    @property
    def is_api(self) -> bool:
        """Whether the next try goes through an API, and not to the site itself."""
        return self._native.is_api

    @property
    def proxy(self) -> str | None:
        """The proxy of the next try's account, if that is a direct one and has any."""
        return self._native.proxy

    @property
    def needs_the_body(self) -> bool:
        """Whether the user has a page check, so that no page can be handed over unread."""
        return bool(self._page_rules) or self._native.checks_whole_pages

    @property
    def bought(self) -> list[str]:
        """The routes that it has paid for."""
        return self._native.bought

    @property
    def host(self) -> str:
        return self._native.host

    @property
    def tries(self) -> int:
        """How many tries have ended."""
        return self._native.tries

    @property
    def retires_connection(self) -> bool:
        """Whether the connection of the last try should carry no other."""
        return self._native.retires_connection

    def run(self, send: Callable[[Attempt], Wait | None]) -> None:
        """Does as the core says until the fetch is over."""
        woken = threading.Event()
        try:
            step = None if self._is_cancelled else self._next(woken.set)
            while step:
                if isinstance(step, Attempt):
                    step = send(step)
                    continue
                seconds = LONGEST_BLOCK if step.seconds is None else step.seconds
                woken.wait(min(seconds, LONGEST_BLOCK))
                woken.clear()
                leaves = self._is_cancelled and not self.is_downloading
                step = None if leaves else self._next(woken.set)
        finally:
            self._leave()

    async def run_async(
        self, send: Callable[[Attempt], Awaitable[Wait | None]], sleeper: Sleeper | None = None
    ) -> Wait | None:
        """`run` on an event loop, asyncio's by default. Gives the wait that it left at, if any."""
        self._sleeper = sleeper = sleeper or AsyncioSleeper()
        try:
            step = None if self._is_cancelled else self._next(sleeper.wake)
            while step:
                if isinstance(step, Attempt):
                    step = await send(step)
                    continue
                stays = await sleeper.sleep(step) and not self._is_cancelled
                if not (stays or self.is_downloading):
                    return step
                step = self._next(sleeper.wake)
            return None
        finally:
            self._leave()

    def bypass_cache(self) -> None:
        """For what the core cannot see: a body, a session's cookies, or a page that is not read."""
        self._visit = None

    def sent_by(self, sender: Sender) -> None:
        """Tells the cache of a proxy or a cookie jar, before the fetch is run."""
        if self._visit:
            self._visit.sender = sender

    def cancel(self) -> None:
        """Has it start no further try. One in flight may be paid for, and so goes on."""
        self._is_cancelled = True
        if self._sleeper:
            self._sleeper.wake()

    def answered(
        self,
        status: int,
        headers: Headers,
        body: bytes | None = None,
        *,
        wire_bytes: int = 0,
        redirected_to: str | None = None,
    ) -> Wait | None:
        """Ends the try with a whole answer. Gives the wait before the next, or None if it is over.

        Give the body decoded, or None if it goes to the caller unread. If this sets `unwrapped`,
        hand that on in place of the answer.
        """
        pairs, reject = _decoded(headers), None
        if self._page_rules:
            reject = partial(self._reject, self._native.target, (status, pairs, body or b"", None))
        wait = self._settle((None, status, pairs, body, wire_bytes, redirected_to), reject)
        if self._visit and not wait:
            url = redirected_to or self.final_url(pairs)
            self._visit.finish(self.unwrapped or Hit(status, pairs, body or b"", url))
        return wait

    def keep(self, answer: _Answer) -> _Answer:
        """Of the whole answer just settled and an earlier one, gives the one for the caller."""
        if self.answer is None or self._native.replaces_answer:
            self.answer, self.holds_a_rejected_page = answer, self._native.got_a_rejected_page
        return cast(_Answer, self.answer)

    def failed(
        self, failure: str, *, status: int | None = None, headers: Headers = (), wire_bytes: int = 0
    ) -> Wait | None:
        """Ends the try with a failure named as in the core, such as `refused` or `cut-body`.

        Give the status and the headers if they came first. Returns as `answered` does.
        """
        wait = self._settle((failure, status, _decoded(headers), None, wire_bytes, None))
        if self._visit and not wait:
            self._visit.finish(None)
        return wait

    def peek(self) -> Wait | None:
        """The pause, park or far turn that a new, patient fetch of this request would wait for."""
        _, wait = self._native.peek()
        return Wait(*wait) if wait else None

    def final_url(self, headers: Headers) -> str | None:
        """The target's URL after redirects, where an answer's headers report it."""
        return self._native.final_url(_decoded(headers))

    def report(self) -> Report:
        text, message, transient = self._native.report()
        fields = json.loads(text)
        for each in (fields, *fields["tries"]):
            each["cost"] = _money(each["cost"])
        fields["tries"] = tuple(Try(**each) for each in fields["tries"])
        return Report(**fields, transient=transient, message=message)

    def _next(self, wake: Callable[[], object]) -> Attempt | Wait | None:
        found = self._visit.look() if self._visit and not self.is_downloading else None
        if isinstance(found, Hit):
            self.hit = found
        elif found is not None:
            return Wait(found, is_backoff=False, is_queued=True, is_about_the_host=False)
        (attempt, wait), freed = self._native.next(wake)
        if freed:
            freed()
        return Attempt(*attempt) if attempt else Wait(*wait) if wait else None

    def _reject(self, url: str, answer: _core._Hit, unwrapped: _core._Hit | None) -> str | None:
        status, pairs, body, _ = unwrapped or answer
        page = Page(url, status, {k.lower(): v for k, v in pairs}, body)
        return first_to_reject(self._page_rules, page)

    def _settle(self, seen: Any, reject: Callable[[Any], str | None] | None = None) -> Wait | None:
        (_, wait), freed, unwrapped = self._native.settle(seen, reject)
        self.unwrapped = Hit(*unwrapped) if unwrapped else None
        if freed:
            freed()
        return Wait(*wait) if wait else None

    def _leave(self, _: object = None) -> None:
        """Gives back whatever the fetch holds. A try in flight counts as maybe charged."""
        if self._visit:
            self._visit.has_missed = False
        if self.sending and not self.sending.done():
            self.sending.add_done_callback(self._leave)
        elif freed := self._native.leave():
            freed()


def _target(
    method: str, url: str, params: Mapping[str, object] | None, headers: Headers, mode: str | None
) -> _core._Target:
    named = [(name, param_text(it)) for name, it in (params or {}).items() if it is not None]
    encoded = [(_text(name), _bytes(value)) for name, value in _pairs(headers)]
    return method, url, named, encoded, mode


def _money(text: str | None) -> Decimal | None:
    return None if text is None else Decimal(text)


def _pairs(headers: Headers) -> Pairs:
    return headers.items() if isinstance(headers, Mapping) else headers


def _decoded(headers: Headers) -> list[tuple[str, str]]:
    return [(_text(name), _text(value)) for name, value in _pairs(headers)]


def _text(text: Text) -> str:
    return text.decode(errors="replace") if isinstance(text, bytes) else text


def _bytes(text: Text) -> bytes:
    return text if isinstance(text, bytes) else str(text).encode(errors="replace")
