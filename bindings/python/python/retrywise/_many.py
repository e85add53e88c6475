"""Drives the core's schedule, for a caller who blocks and for one on asyncio.

Either way a fetch has a thread only while it is at the gate or in flight. The input is read, and
the session's hooks run, on the caller's own thread.
"""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Collection, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Literal

from requests import RequestException, Response

from . import _core
from ._errors import PolicyError
from ._executor import LONGEST_BLOCK, AsyncioSleeper, Executor, Wait
from ._policy import Duration, as_text
from ._report import Report
from ._zenrows_session import SplitCall


@dataclass(frozen=True, slots=True)
class Result:
    """What became of one URL: the response that `fetch` would return, or what it would raise."""

    url: str
    response: Response | None = None
    error: Exception | None = None

    @property
    def report(self) -> Report | None:
        """The tries of all its passes. None if the request was invalid."""
        return getattr(self.error or self.response, "report", None)

    @property
    def ok(self) -> bool:
        """Whether `response` is the page, and not an error or a bad page."""
        return self.report.reason == "success" if self.report else bool(self.response)


class Many:
    """One use of `fetch_many`. `begin` makes a URL's call, or raises `ValueError`."""

    def __init__(
        self,
        executor: Executor,
        threads: ThreadPoolExecutor,
        begin: Callable[[str], SplitCall],
        urls: object,
        passes: int | None,
        patience: Duration | None,
    ) -> None:
        if isinstance(urls, str | bytes):
            raise TypeError("fetch_many takes an iterable of URLs; for one URL, use fetch")
        if passes is not None and not 1 <= passes < 1 << 32:
            raise PolicyError(f"passes must be a number from 1, not {passes}")
        length = None if patience is None else as_text(patience)
        self._schedule = _core.Schedule(executor, passes, length)
        self._threads, self._begin = threads, begin
        self._is_listed = isinstance(urls, Collection)
        self._calls: dict[int, tuple[str, SplitCall]] = {}
        self._running: dict[int, Future[None]] = {}
        self._returned: deque[int] = deque()
        self._refused: deque[Result] = deque()
        self._input: Literal["open", "reading", "ended"] = "open"
        self._input_error: Exception | None = None

    def results(self, urls: Iterable[str]) -> Generator[Result, None, None]:
        read, woken = iter(urls).__next__, threading.Event()
        try:
            while step := self._step(woken.set):
                if isinstance(step, Result):
                    yield step
                elif step == "read":
                    self._take(read)
                else:
                    woken.wait(min(step.seconds or LONGEST_BLOCK, LONGEST_BLOCK))
                    woken.clear()
        finally:
            self._cancel()

    async def results_async(
        self, urls: Iterable[str] | AsyncIterable[str]
    ) -> AsyncGenerator[Result, None]:
        source = aiter(urls) if isinstance(urls, AsyncIterable) else aiter(_in_turn(urls))
        sleeper = AsyncioSleeper()
        reading: asyncio.Future[str] | None = None
        try:
            while step := self._step(sleeper.wake):
                if isinstance(step, Result):
                    yield step
                elif step == "read":
                    # The input may be slow, or be waiting for a result itself.
                    self._input, reading = "reading", asyncio.ensure_future(anext(source))
                    reading.add_done_callback(lambda _: sleeper.wake())
                else:
                    await sleeper.sleep(step)
                if reading and reading.done():
                    self._take(reading.result)
                    reading = None
        finally:
            self._cancel()
            if reading and not reading.cancel():
                reading.exception()  # Or asyncio would log the input's end as unheard.

    def _step(self, wake: Callable[[], object]) -> Result | Wait | Literal["read"] | None:
        """Starts what the schedule says, until that needs the caller. None is the end."""
        while not self._refused:
            while self._returned:
                del self._running[key := self._returned.popleft()]
                self._schedule.take_back(key, self._calls[key][1].exchange.fetch)
            task, key, seconds = self._schedule.next(self._input == "open", self._is_listed)
            if task == "read":
                return "read"
            if task == "report":
                return _result(*self._calls.pop(key))
            if task == "run":
                turn = self._threads.submit(copy_context().run, self._calls[key][1].take_a_turn)
                self._running[key] = turn
                turn.add_done_callback(partial(self._came_back, key, wake))
            elif seconds is not None or self._running or self._input != "ended":
                return Wait(seconds)
            elif self._input_error:  # Only now, so that it costs no page that was paid for.
                raise self._input_error
            else:
                return None
        return self._refused.popleft()

    def _take(self, read: Callable[[], str]) -> None:
        self._input = "ended"
        try:
            url = read()
        except (StopIteration, StopAsyncIteration):
            return
        except Exception as error:
            self._input_error = error
            return
        self._input = "open"
        try:
            call = self._begin(url)
        except ValueError as error:
            self._refused.append(Result(url, error=error))
        else:
            self._calls[self._schedule.add(call.exchange.fetch)] = url, call

    def _came_back(self, key: int, wake: Callable[[], object], _: Future[None]) -> None:
        self._returned.append(key)
        wake()

    def _cancel(self) -> None:
        for key, (_, call) in self._calls.items():
            call.leave(self._running.get(key))


def _result(url: str, call: SplitCall) -> Result:
    try:
        return Result(url, call.finish())
    except (RequestException, ValueError) as error:
        return Result(url, error=error)


async def _in_turn(urls: Iterable[str]) -> AsyncGenerator[str, None]:
    for url in urls:
        yield url
