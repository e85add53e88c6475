"""The requests that a crawl has taken from its framework's queue. The core says which goes next."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from . import _core
from ._executor import Executor, Fetch
from ._page_rules import logger
from ._policy import Duration, as_text

_Request = TypeVar("_Request")

READ_AT_ONCE = 100
"""The event loop gets a turn after this many reads of a queue."""


@dataclass(eq=False, slots=True)
class Entry(Generic[_Request]):
    id: int
    request: _Request
    fetch: Fetch | None = None
    """None until its first turn, and again if it left before anything was sent."""

    @property
    def has_left(self) -> bool:
        """Whether its fetch has stopped at a wait, and has yet to be taken back."""
        return self.fetch is not None and self.fetch.time_away is not None


class Frontier(Generic[_Request]):
    """An entry that is run or `start`ed is `prepare`d and taken back, or else forgotten."""

    def __init__(
        self, executor: Executor, patience: Duration | None, new_fetch: Callable[[_Request], Fetch]
    ) -> None:
        length = None if patience is None else as_text(patience)
        self.core = _core.Frontier(executor, length)
        self.entries: dict[int, Entry[_Request]] = {}
        self._new_fetch, self._ids = new_fetch, itertools.count()

    def add(
        self, request: _Request, rank: tuple[int, int], slots: int | None = None, wait: float = 0
    ) -> None:
        """`rank` is its priority, and its order among its host's. The greatest goes first.

        `slots` is the framework's own limit for that host, and `wait` what is left of an old wait.
        """
        key, fetch = next(self._ids), None
        with suppress(Exception):  # It fails again in its turn, when the framework can hear of it.
            fetch = self._new_fetch(request)
        self.entries[key] = Entry(key, request)
        self.core.add(key, fetch, rank, (slots, wait))

    def start(self, request: _Request, fetch: Fetch | None = None) -> Entry[_Request]:
        """Takes in a request that the framework is running unasked."""
        key, fetch = next(self._ids), fetch or self._new_fetch(request)
        self.core.start(key, fetch)
        return self.entries.setdefault(key, Entry(key, request, fetch))

    def prepare(self, entry: Entry[_Request]) -> Fetch:
        """The fetch to run, which is over already if the request is refused."""
        fetch = entry.fetch = entry.fetch or self._new_fetch(entry.request)
        if self.core.is_refused(entry.id):
            fetch.bypass_cache()
        self.core.prepare(entry.id, fetch)
        return fetch

    def take_back(self, entry: Entry[_Request]) -> None:
        """For a fetch that is over, or has left at a wait."""
        assert entry.fetch
        if not entry.has_left:
            del self.entries[entry.id]
        is_kept, news = self.core.take_back(entry.id, entry.fetch)
        entry.fetch = entry.fetch if is_kept else None
        if news:
            logger.error("%s", news)

    def forget(self, entry: Entry[_Request]) -> None:
        del self.entries[entry.id]
        self.core.forget(entry.id)
