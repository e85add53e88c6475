"""Runs fetches apart from their callers, so that cancelling one loses no paid page."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sized
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from . import _core
from ._executor import Fetch

_Page = TypeVar("_Page", bound=Sized)


class Orphans(Generic[_Page]):
    """A try whose caller has left goes on, and its page goes to the next identical request."""

    def __init__(self) -> None:
        self._native, self._lock = _core.Orphans(), threading.RLock()
        self._running: set[asyncio.Task[_Page]] = set()

    async def run(
        self, fetch: Fetch, scope: list[bytes], work: Callable[[], Coroutine[Any, Any, _Page]]
    ) -> _Page:
        """`work` runs the fetch. `scope` is whatever shapes the answer besides the request."""
        identity = fetch.identity(scope)
        while True:
            joined: Future[None] = Future()
            with self._lock:
                page: _Page | None = self._native.claim(identity, joined, fetch)
            if page is None:
                break
            if not isinstance(page, Future):
                return page
            await asyncio.wrap_future(joined)
        task = asyncio.create_task(work())
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            fetch.cancel()
            with self._lock:
                orphan = self._native.adopt(identity)
            task.add_done_callback(lambda _: self._finish(orphan, fetch, task))
            raise

    async def join(self) -> None:
        """Waits for the tries in flight. Cancelling this abandons them."""
        await asyncio.gather(*self._running, return_exceptions=True)

    def _finish(self, orphan: object, fetch: Fetch, task: asyncio.Task[_Page]) -> None:
        page = None if task.cancelled() or task.exception() else task.result()
        with self._lock:
            joined = self._native.finish(orphan, fetch, page, len(page or ()))
        if joined and joined.set_running_or_notify_cancel():
            joined.set_result(None)
