"""Calls that run apart from their callers, so that cancelling one loses no paid page."""

import asyncio
import time
from collections.abc import Hashable
from dataclasses import dataclass

from .._gate import Call
from .._report import Report
from ._wire import Answer, SendOnce

_MOST_KEPT = 200
_KEPT_SECONDS = 600
# Crawlee starts its timer a moment before it tells us how long is left.
_TIMER_SLACK = 0.25


@dataclass(frozen=True, slots=True)
class Ending:
    report: Report
    answer: Answer | None
    """What the last try brought, if it was whole."""


class _Flight:
    """A call in a task of its own. It starts no try unless it is `wanted`."""

    def __init__(self, call: Call, send: SendOnce) -> None:
        self.call = call
        self.wanted = True
        self.task = asyncio.create_task(self._run(send))

    async def _run(self, send: SendOnce) -> Ending:
        answer = None
        with self.call as call:
            while (timeout := await call.admit_async()) is not None:
                answer = await send(call, timeout)
                if not self.wanted and call.report().tries[-1].wait is not None:
                    raise asyncio.CancelledError
        return Ending(call.report(), answer)


class Flights:
    """Runs calls, and keeps what a cancelled caller paid for until it is asked for again."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Ending]] = set()
        self._kept: dict[Hashable, tuple[_Flight, float]] = {}

    async def run(
        self, identity: Hashable, call: Call, send: SendOnce, navigation_timeout: float | None
    ) -> Ending:
        """Makes the call, or takes over one with the same identity whose caller left."""
        flight = self._claim(identity) or self._start(call, send)
        try:
            if navigation_timeout is not None:
                await _outlast(flight.task, navigation_timeout)
            return await asyncio.shield(flight.task)
        except asyncio.CancelledError:
            self._leave(identity, flight)
            raise

    async def land(self) -> None:
        """Waits for the tries in flight. Cancelling this abandons them."""
        await asyncio.gather(*self._running, return_exceptions=True)

    def _start(self, call: Call, send: SendOnce) -> _Flight:
        flight = _Flight(call, send)
        self._running.add(flight.task)
        flight.task.add_done_callback(self._running.discard)
        return flight

    def _claim(self, identity: Hashable) -> _Flight | None:
        flight, expiry = self._kept.pop(identity, (None, 0))
        if flight is None or flight.task.cancelled() or time.monotonic() > expiry:
            return None
        flight.wanted = True
        return flight

    def _leave(self, identity: Hashable, flight: _Flight) -> None:
        if not (flight.call.in_flight or flight.task.done()):
            flight.task.cancel()
            return
        flight.wanted = False
        self._kept[identity] = flight, time.monotonic() + _KEPT_SECONDS
        if len(self._kept) > _MOST_KEPT:
            del self._kept[next(iter(self._kept))]


async def _outlast(task: asyncio.Task[Ending], seconds: float) -> None:
    """Waits for the task, and absorbs the cancellation that Crawlee's timer sends after `seconds`.

    That timer raises its `TimeoutError` only if the cancellation comes back out of `crawl`.
    """
    due = time.monotonic() + seconds
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        if time.monotonic() < due - _TIMER_SLACK:
            raise
