"""Keeps a paid page whose caller has left, for the next identical request."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sized
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from . import _core
from ._executor import Fetch

_Page = TypeVar("_Page", bound=Sized)


class Orphans(Generic[_Page]):
    """Everywhere, `scope` is whatever shapes the answer besides the request."""

    def __init__(self) -> None:
        self._native, self._lock = _core.Orphans(), threading.RLock()
        self._running: set[asyncio.Task[_Page]] = set()
        self.has_had_any = False

    def claim(self, fetch: Fetch, scope: list[bytes]) -> _Page | None:
        """The page that an earlier caller left, waiting for it if it is in flight."""
        while isinstance(found := self._look(fetch, scope), Future):
            try:
                found.result()
            finally:
                found.cancel()
        return found

    def adopt(self, fetch: Fetch, scope: list[bytes]) -> Callable[[Fetch, _Page | None], None]:
        """Has a fetch start no further try. Call what this returns once the fetch has stopped."""
        with self._lock:
            fetch.cancel()
            orphan, self.has_had_any = self._native.adopt(fetch.identity(scope)), True

        def finish(ended: Fetch, page: _Page | None) -> None:
            with self._lock:
                joined = self._native.finish(orphan, ended, page, len(page or ()))
            if joined and joined.set_running_or_notify_cancel():
                joined.set_result(None)

        return finish

    async def run(
        self, fetch: Fetch, scope: list[bytes], work: Callable[[], Coroutine[Any, Any, _Page]]
    ) -> _Page:
        """Runs `work`, which runs the fetch, apart from a caller who may be cancelled."""
        while isinstance(found := self._look(fetch, scope), Future):
            await asyncio.wrap_future(found)
        if found is not None:
            return found
        task = asyncio.create_task(work())
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            finish = self.adopt(fetch, scope)
            task.add_done_callback(lambda _: finish(fetch, _page_of(task)))
            raise

    async def join(self) -> None:
        """Waits for the tries in flight. Cancelling this abandons them."""
        await asyncio.gather(*self._running, return_exceptions=True)

    def _look(self, fetch: Fetch, scope: list[bytes]) -> _Page | Future[None] | None:
        with self._lock:
            # One that has been adopted itself would wait for its own end.
            if fetch.is_cancelled or not self.has_had_any:
                return None
            identity = fetch.identity(scope)
            found: _Page | Future[None] | None = self._native.claim(identity, Future(), fetch)
            return found


def _page_of(task: asyncio.Task[_Page]) -> _Page | None:
    return None if task.cancelled() or task.exception() else task.result()
