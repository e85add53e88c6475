"""How a fetch sleeps on Trio, which httpx runs on as well as asyncio."""

import math
from contextlib import suppress

import trio

from ._executor import Wait


class TrioSleeper:
    def __init__(self) -> None:
        self._token, self._woken = trio.lowlevel.current_trio_token(), trio.Event()

    def wake(self) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(lambda: self._woken.set())

    async def sleep(self, wait: Wait) -> None:
        with trio.move_on_after(math.inf if wait.seconds is None else wait.seconds):
            await self._woken.wait()
        self._woken = trio.Event()
