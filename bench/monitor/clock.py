"""Lets tries take seconds each without waiting that long, whatever the machine's speed."""

from __future__ import annotations

import asyncio
import heapq
from itertools import count

from .task import SLOTS


class Clock:
    """Holds each try until the client can send no more, then jumps to the end of the earliest.

    So slots that a client leaves idle cost it time, and its own CPU costs none. A client that has
    free slots and sends nothing for `quiet` real seconds is taken to be waiting for its answers.
    """

    def __init__(self, quiet: float) -> None:
        self.seconds = 0
        self._quiet = quiet
        self._tries: list[tuple[int, int, asyncio.Event]] = []
        self._arrivals = count()
        self._timer: asyncio.TimerHandle | None = None

    @property
    def free_slots(self) -> int:
        return SLOTS - len(self._tries)

    async def take(self, seconds: int) -> None:
        ended = asyncio.Event()
        heapq.heappush(self._tries, (self.seconds + seconds, next(self._arrivals), ended))
        self._jump_soon()
        await ended.wait()

    def _jump_soon(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._tries:
            wait = self._quiet if self.free_slots > 0 else 0
            self._timer = asyncio.get_running_loop().call_later(wait, self._jump)

    def _jump(self) -> None:
        self.seconds = self._tries[0][0]
        while self._tries and self._tries[0][0] == self.seconds:
            heapq.heappop(self._tries)[2].set()
        self._jump_soon()
