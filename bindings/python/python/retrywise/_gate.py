"""Drives the core's step machine: blocking, on asyncio, or polled from another event loop.

Every client in this package is this loop around its own transport:

    with gate.call("GET", url) as call:
        while (timeout := call.admit()) is not None:  # or: await call.admit_async()
            ...  # send call.url, with call.headers, once
            call.answered(status, headers, body)  # or: call.failed("read-timeout")
    report = call.report()
"""

from __future__ import annotations

import asyncio
import json
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import AnyStr

from . import _core
from ._policy import Policy, as_policy
from ._report import Report, Try, Usage

Text = str | bytes
Pairs = Iterable[tuple[Text, Text]]
Headers = Mapping[str, str] | Pairs
Wake = Callable[[], object]

# Windows lets no signal interrupt a lock, so a blocking wait comes up for air this often.
_LONGEST_BLOCK = 0.5


@dataclass(frozen=True, slots=True)
class Send:
    """Send one try now, then call `answered` or `failed`."""

    timeout: float


@dataclass(frozen=True, slots=True)
class Wait:
    """Poll again when woken, or after `seconds` if that comes first."""

    cause: str
    seconds: float | None


@dataclass(frozen=True, slots=True)
class Stop:
    """The call is over."""


class Gate:
    """What one client's calls share: slots, budget, breakers and spend. Safe across threads.

    With no `key`, an API's key comes from its environment variable.
    """

    def __init__(
        self,
        provider: str = "direct",
        policy: Policy | str | None = None,
        *,
        key: str | None = None,
        base_url: str | None = None,
    ) -> None:
        self._native = _core.Gate(provider, as_policy(policy)._native, key, base_url)
        self.provider = provider
        self.is_api = self._native.is_api
        self.base_url = base_url or self._native.default_base_url
        self.retries = self._native.retries
        self.max_answer_bytes = self._native.max_answer_bytes

    def call(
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
    ) -> Call:
        """Starts a call for a target URL, or raises `InvalidRequest`.

        `params` are the provider's and `headers` the target's. `extract` is an Extract mode, and
        `fallback` lets Autoparse stand in for it. `strict` refuses what the provider would.
        """
        named = [(name, _param(it)) for name, it in (params or {}).items() if it is not None]
        encoded = [(_text(name), _bytes(value)) for name, value in _pairs(headers)]
        target = (method, url, named, encoded, extract)
        return Call(self._native.enter(target, retries, fallback, strict))

    def redact(self, text: AnyStr) -> AnyStr:
        """The text with the key blanked out."""
        if isinstance(text, bytes):
            return self._native.redact(text)
        return self._native.redact(text.encode(errors="backslashreplace")).decode()

    def usage(self) -> Usage:
        return Usage(*self._native.usage())


class Call:
    """One request, from its first try to its reason. Use it in `with`, or `leave` it."""

    __slots__ = ("_bell", "_ticket")

    def __init__(self, ticket: _core.Ticket) -> None:
        self._ticket = ticket
        self._bell = _Bell()

    @property
    def url(self) -> str:
        """Where the next try goes. It may hold the key, and it changes on a fallback."""
        return self._ticket.url()

    @property
    def headers(self) -> list[tuple[str, bytes]]:
        """The headers of the next try."""
        return self._ticket.headers()

    @property
    def host(self) -> str:
        """The target's host."""
        return self._ticket.host

    @property
    def tries(self) -> int:
        """How many tries have ended."""
        return self._ticket.tries

    @property
    def in_flight(self) -> bool:
        return self._ticket.in_flight

    def poll(self, wake: Wake) -> Send | Wait | Stop:
        """Says what to do now, without waiting. Polling a try in flight abandons it.

        `wake` is called from inside another call's method, on that call's thread, perhaps more
        than once. It should only schedule the next poll.
        """
        self._bell.wake = wake
        name, seconds, freed = self._ticket.next(self._bell)
        _ring(freed)
        if name == "send" and seconds is not None:
            return Send(seconds)
        return Stop() if name == "stop" else Wait(name, seconds)

    def admit(self) -> float | None:
        """Blocks until a try may go, and gives its timeout; or None if the call is over."""
        woken = threading.Event()
        while isinstance(step := self.poll(woken.set), Wait):
            seconds = _LONGEST_BLOCK if step.seconds is None else step.seconds
            woken.wait(min(seconds, _LONGEST_BLOCK))
            woken.clear()
        return step.timeout if isinstance(step, Send) else None

    async def admit_async(self) -> float | None:
        """`admit` on asyncio. The wait holds no thread and no slot."""
        loop, woken = asyncio.get_running_loop(), asyncio.Event()
        wake = partial(_wake_on, loop, threading.get_ident(), woken)
        while isinstance(step := self.poll(wake), Wait):
            timer = None if step.seconds is None else loop.call_later(step.seconds, woken.set)
            try:
                await woken.wait()
            finally:
                if timer:
                    timer.cancel()
            woken.clear()
        return step.timeout if isinstance(step, Send) else None

    def answered(
        self,
        status: int,
        headers: Headers,
        body: bytes = b"",
        *,
        wire_bytes: int = 0,
        redirected: bool = False,
    ) -> float | None:
        """Ends the try with a whole answer. Gives the wait before the next, or None if it is over.

        The body, decoded, matters only when the status is not 2xx.
        """
        wait, freed = self._ticket.settle(
            (None, status, _decoded(headers), body, wire_bytes, redirected)
        )
        _ring(freed)
        return wait

    def failed(
        self, failure: str, *, status: int | None = None, headers: Headers = (), wire_bytes: int = 0
    ) -> float | None:
        """Ends the try with a failure named as in the core, such as `refused` or `cut-body`.

        Give the status and the headers if they came first. Returns as `answered` does.
        """
        wait, freed = self._ticket.settle(
            (failure, status, _decoded(headers), b"", wire_bytes, False)
        )
        _ring(freed)
        return wait

    def final_url(self, headers: Headers) -> str | None:
        """The target's URL after redirects, where an answer's headers report it."""
        return self._ticket.final_url(_decoded(headers))

    def leave(self) -> None:
        """Gives back whatever the call holds. A try in flight counts as maybe charged."""
        self._bell.wake = None
        _ring(self._ticket.leave())

    def report(self) -> Report:
        text, message, transient = self._ticket.report()
        fields = json.loads(text)
        fields["tries"] = tuple(Try(**each) for each in fields["tries"])
        return Report(**fields, transient=transient, message=message)

    def __enter__(self) -> Call:
        return self

    def __exit__(self, *_: object) -> None:
        self.leave()


class _Bell:
    """A call's one waker in the core's line, which rings whoever polled last."""

    __slots__ = ("wake",)

    def __init__(self) -> None:
        self.wake: Wake | None = None

    def __call__(self) -> None:
        _ring(self.wake)


def _ring(wake: Wake | None) -> None:
    if wake is not None:
        wake()


def _wake_on(loop: asyncio.AbstractEventLoop, thread: int, woken: asyncio.Event) -> None:
    # On the loop's own thread there is no need to write to its wake-up socket.
    if threading.get_ident() == thread and loop.is_running():
        woken.set()
        return
    with suppress(RuntimeError):  # Its loop has closed, which is no fault of the call that rings.
        loop.call_soon_threadsafe(woken.set)


def _param(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple) and not any(isinstance(it, dict) for it in value):
        return ",".join(map(_param, value))
    if isinstance(value, dict | list | tuple):
        return json.dumps(value)
    return value.decode() if isinstance(value, bytes) else str(value)


def _pairs(headers: Headers) -> Pairs:
    return headers.items() if isinstance(headers, Mapping) else headers


def _decoded(headers: Headers) -> list[tuple[str, str]]:
    return [(_text(name), _text(value)) for name, value in _pairs(headers)]


def _text(text: Text) -> str:
    return text.decode(errors="replace") if isinstance(text, bytes) else text


def _bytes(text: Text) -> bytes:
    return text if isinstance(text, bytes) else str(text).encode()
