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
from typing import Any, AnyStr, NamedTuple, Protocol, TypeVar, cast
from urllib.parse import parse_qsl, urlsplit

from . import _core
from ._cache import Hit, Sender
from ._fork import close_before_fork
from ._page_rules import Page, PageRules, first_to_reject, logger
from ._policy import Policy, as_policy, param_text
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
    """Ask again after `seconds`, or when woken."""

    seconds: float | None


class Sleeper(Protocol):
    def wake(self) -> None:
        """Ends the sleep, or the next. It is called from another fetch's step, on its thread."""

    async def sleep(self, wait: Wait) -> None: ...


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

    async def sleep(self, wait: Wait) -> None:
        timer = None if wait.seconds is None else self._loop.call_later(wait.seconds, self.wake)
        try:
            await self._woken.wait()
        finally:
            if timer:
                timer.cancel()
        self._woken.clear()


class Executor(_core.Engine):
    """What one client's fetches share: slots, budget, breakers and spend. Safe across threads.

    With no `key`, an API's key comes from its environment variable.
    """

    provider: str
    base_url: str | None
    _page_rules: PageRules

    def __new__(
        cls,
        provider: str | os.PathLike[str] = "direct",
        policy: Policy | str | None = None,
        *,
        key: str | None = None,
        base_url: str | None = None,
    ) -> Executor:
        policy, provider = as_policy(policy), os.fspath(provider)
        self = super().__new__(cls, provider, policy._native, key, base_url)
        for line in self.announcements(bool(key)):
            logger.warning("%s", line)
        self.provider, self.base_url = provider, base_url or self.default_base_url
        self._page_rules = policy._page_rules
        close_before_fork(self)
        return self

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
        fetch = Fetch(self, target, retries, fallback, strict, is_a_page, way)
        fetch._page_rules = self._page_rules if is_a_page else {}
        fetch._uses_cache = self.has_a_cache
        return fetch

    def extraction(self, params: Mapping[str, object], mode: str) -> dict[str, str]:
        """The parameters, with those that an Extract mode implies. The URL has no say in that."""
        return dict(self.params(_target("GET", "https://example.com/", params, (), mode)))

    def redact(self, text: AnyStr) -> AnyStr:
        """The text with every account's key blanked out."""
        if isinstance(text, bytes):
            return self.redact_bytes(text)
        return self.redact_bytes(text.encode(errors="backslashreplace")).decode()

    def blank(self, message: object) -> str:
        """A message without the keys, and without the secrets of any URL in it."""
        return self.blank_text(str(message).encode(errors="backslashreplace").decode())

    def unwrap(self, url: str) -> tuple[str, dict[str, str]]:
        """The target and the parameters in one of the API's own URLs."""
        pairs = parse_qsl(urlsplit(url).query, keep_blank_values=True)
        # That is how `urlencode` writes a bool.
        params = {name: it.lower() if it in ("True", "False") else it for name, it in pairs}
        params.pop(self.key_param or "", None)
        return params.pop("url", ""), params

    def usage(self) -> Usage:
        usage = self.counts()
        return Usage(*usage[:-1], _money(usage[-1]))


class Fetch(_core.Fetch):
    """Getting one page, from the first try to the report. `Executor.fetch` makes it."""

    hit: Hit | None = None
    """The page, if it came from the cache."""
    unwrapped: Hit | None = None
    """What the caller gets in place of the last try's answer, if that was an envelope."""
    sending: Future[Any] | None = None
    """A try on another thread. That cannot be stopped, so it keeps its slot until it ends."""
    answer: Any = None
    """What `keep` has kept. It is here, since a crawl keeps only the fetch between tries."""
    holds_a_rejected_page = False
    sender = Sender()
    """Set it before the fetch is run, to tell the cache of a proxy or a cookie jar."""
    _page_rules: PageRules
    _uses_cache: bool
    _has_missed = False
    _sleeper: Sleeper | None = None
    is_cancelled = False

    @property
    def needs_the_body(self) -> bool:
        """Whether a page check or a cap in bytes lets no page be handed over unread."""
        return bool(self._page_rules) or self.reads_whole_pages

    def run(self, send: Callable[[Attempt], Wait | None]) -> None:
        """Does as the core says until the fetch is over."""
        woken = threading.Event()
        try:
            step = self._next(woken.set)
            while step:
                if isinstance(step, Attempt):
                    step = send(step)
                    continue
                seconds = LONGEST_BLOCK if step.seconds is None else step.seconds
                woken.wait(min(seconds, LONGEST_BLOCK))
                woken.clear()
                step = self._next(woken.set)
        finally:
            self._leave()

    async def run_async(
        self, send: Callable[[Attempt], Awaitable[Wait | None]], sleeper: Sleeper | None = None
    ) -> None:
        """`run` on an event loop, asyncio's by default."""
        self._sleeper = sleeper = sleeper or AsyncioSleeper()
        try:
            step = self._next(sleeper.wake)
            while step:
                if isinstance(step, Attempt):
                    step = await send(step)
                    continue
                await sleeper.sleep(step)
                step = self._next(sleeper.wake)
        finally:
            self._leave()

    def bypass_cache(self) -> None:
        """For what the core cannot see: a body, a session's cookies, or a page that is not read."""
        self._uses_cache = False

    def cancel(self) -> None:
        """Has it start no further try. One in flight may be paid for, and so goes on."""
        self.is_cancelled = True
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
        pairs = _decoded(headers)
        answer = Hit(status, pairs, body or b"", None)
        wait = self._settle((None, status, pairs, body, wire_bytes, redirected_to), answer)
        if self._uses_cache and not wait:
            url = redirected_to or self.final_url(pairs)
            self._finish(self.unwrapped or answer._replace(final_url=url))
        return wait

    def keep(self, answer: _Answer) -> _Answer:
        """Of the whole answer just settled and an earlier one, gives the one for the caller."""
        if self.answer is None or self.replaces_answer:
            self.answer, self.holds_a_rejected_page = answer, self.got_a_rejected_page
        return cast(_Answer, self.answer)

    def failed(
        self, failure: str, *, status: int | None = None, headers: Headers = (), wire_bytes: int = 0
    ) -> Wait | None:
        """Ends the try with a failure named as in the core, such as `refused` or `cut-body`.

        Give the status and the headers if they came first. Returns as `answered` does.
        """
        wait = self._settle((failure, status, _decoded(headers), None, wire_bytes, None))
        if self._uses_cache and not wait:
            self._finish(None)
        return wait

    def final_url(self, headers: Headers) -> str | None:
        """The target's URL after redirects, where an answer's headers report it."""
        return self.reported_url(_decoded(headers))

    def report(self) -> Report:
        text, message, transient = self.report_json()
        fields = json.loads(text)
        for each in (fields, *fields["tries"]):
            each["cost"] = _money(each["cost"])
        fields["tries"] = tuple(Try(**each) for each in fields["tries"])
        return Report(**fields, transient=transient, message=message)

    def _next(self, wake: Callable[[], object]) -> Attempt | Wait | None:
        if self.is_cancelled and not self.is_downloading:
            return None
        while self._uses_cache and not (self._has_missed or self.is_downloading):
            found, seconds = self.look(*self.sender)
            self._warn()
            if seconds is not None:  # Another caller is fetching the page.
                return Wait(seconds)
            self._has_missed = found is None
            if found and self._rejected_by(hit := Hit(*found)) is None:
                self.serve()
                self.hit, self.holds_a_rejected_page = hit, self.got_a_rejected_page
                break
        return _followed(self.next(wake))

    def _rejected_by(self, answer: Hit) -> str | None:
        if not self._page_rules:
            return None
        headers = {name.lower(): value for name, value in answer.headers}
        page = Page(self.target, answer.status, headers, answer.body)
        return first_to_reject(self._page_rules, page)

    def _settle(self, seen: _core._Seen, answer: Hit | None = None) -> Wait | None:
        is_page, unwrapped = self.judge(seen)
        self.unwrapped = Hit(*unwrapped) if unwrapped else None
        if self.is_downloading:
            return Wait(0.001)  # The try goes on, so its loop must ask again.
        page = self.unwrapped or answer
        step = _followed(self.settle(self._rejected_by(page) if is_page and page else None))
        return step if isinstance(step, Wait) else None

    def _finish(self, answer: Hit | None) -> None:
        self.finish(answer)
        self._warn()

    def _warn(self) -> None:
        if problem := self.cache_problem():
            logger.warning("%s", problem)

    def _leave(self, _: object = None) -> None:
        """Gives back whatever the fetch holds. A try in flight counts as maybe charged."""
        self._has_missed = False
        if self.sending and not self.sending.done():
            self.sending.add_done_callback(self._leave)
        elif freed := self.leave():
            freed()


def _followed(step: _core._Step) -> Attempt | Wait | None:
    """Wakes the fetch that a step has freed, and gives what to do next."""
    attempt, wait, freed = step
    if freed:
        freed()
    return Attempt(*attempt) if attempt else Wait(*wait) if wait else None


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
