"""Where a crawl's requests wait for a backoff, a pause, a park or a turn, outside its workers."""

from __future__ import annotations

import heapq
import itertools
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ._executor import Fetch, Wait

_Request = TypeVar("_Request")

# Long enough for a released request to reach the gate, and so to show whether it was a probe.
_SECOND_LOOK = 0.25
# The same for a paced host, whose turns may come quickly. It halves for as long as there is room.
_PACED_LOOK = 0.02


@dataclass(eq=False)
class _Queue(Generic[_Request]):
    key: Hashable
    sample: Fetch | None
    """Stands for the host's requests when the core is asked about them. None for a backoff."""
    due: float
    requests: deque[_Request] = field(default_factory=deque)
    is_open: bool = False
    paced_look: float | None = None
    """Under a rate, the core is asked before each request, this long after the last."""


class Held(Generic[_Request]):
    """A queue for each host that is paused, parked or paced. Waiting costs one question a host,
    however many requests there are: one goes first, and the rest follow if the host stays open.
    """

    def __init__(self) -> None:
        self._queues: dict[Hashable, _Queue[_Request]] = {}
        self._sleeping: list[tuple[float, int, _Queue[_Request]]] = []
        self._ready: deque[_Queue[_Request]] = deque()
        self._serial = itertools.count()
        self._all_held_until = 0.0

    def __bool__(self) -> bool:
        return bool(self._queues)

    def __len__(self) -> int:
        return sum(len(queue.requests) for queue in self._queues.values())

    @property
    def holds_every_host(self) -> bool:
        """Whether the provider is paused or parked, so that no other request could go either."""
        return time.monotonic() < self._all_held_until

    def add(self, request: _Request, fetch: Fetch, wait: Wait) -> None:
        """Holds a request whose fetch has left at this wait."""
        if wait.is_backoff or wait.is_queued:
            return self.delay(request, 0 if wait.is_queued else wait.seconds or 0)
        queue = self._queues.get(_key(fetch)) or self._start(_key(fetch), fetch, wait.seconds or 0)
        self._note(queue, wait)
        # A retry has a time limit to keep.
        (queue.requests.appendleft if fetch.tries else queue.requests.append)(request)

    def delay(self, request: _Request, seconds: float) -> None:
        self._start(next(self._serial), None, seconds).requests.append(request)

    def divert(self, request: _Request, fetch: Fetch) -> bool:
        """Holds a new request if others wait for its host, and says whether it did."""
        if queue := self._queues.get(_key(fetch)):
            queue.requests.append(request)
        return queue is not None

    def pop(self, has_room: Callable[[_Request], bool] = lambda _: True) -> _Request | None:
        """A request that may go now. Hosts take turns."""
        self._wake()
        for _ in range(len(self._ready)):
            queue = self._ready.popleft()
            if not queue.is_open and self._is_held(queue):
                continue
            if not has_room(queue.requests[0]):
                self._ready.append(queue)
                continue
            # A probe comes from the back, or a URL that always fails would make every one.
            is_probe = not queue.is_open and queue.paced_look is None
            request = queue.requests.pop() if is_probe else queue.requests.popleft()
            if not queue.requests:
                del self._queues[queue.key]
            elif queue.paced_look is not None:
                self._sleep(queue, queue.paced_look)
                queue.paced_look /= 2
            elif queue.is_open:
                self._ready.append(queue)
            else:
                queue.is_open = True
                self._sleep(queue, _SECOND_LOOK)
            return request
        return None

    def next_due(self) -> float | None:
        """In how many seconds a sleeping queue wants its next look."""
        return max(0, self._sleeping[0][0] - time.monotonic()) if self._sleeping else None

    def is_ready(self) -> bool:
        self._wake()
        return bool(self._ready)

    def drain(self) -> Iterator[tuple[_Request, float]]:
        """Gives up every request, each with the seconds that it had left to wait."""
        queues, self._queues, self._sleeping, self._ready = self._queues, {}, [], deque()
        self._all_held_until = 0
        for queue in queues.values():
            yield from ((it, queue.due - time.monotonic()) for it in queue.requests)

    def _start(self, key: Hashable, sample: Fetch | None, seconds: float) -> _Queue[_Request]:
        queue = self._queues[key] = _Queue(key, sample, 0)
        self._sleep(queue, seconds)
        return queue

    def _sleep(self, queue: _Queue[_Request], seconds: float) -> None:
        queue.due = time.monotonic() + seconds
        heapq.heappush(self._sleeping, (queue.due, next(self._serial), queue))

    def _wake(self) -> None:
        now = time.monotonic()
        while self._sleeping and self._sleeping[0][0] <= now:
            queue = heapq.heappop(self._sleeping)[-1]
            if not self._is_held(queue):
                self._ready.append(queue)

    def _is_held(self, queue: _Queue[_Request]) -> bool:
        if wait := queue.sample and queue.sample.peek():
            self._sleep(queue, wait.seconds or 0)
            self._note(queue, wait)
        return wait is not None

    def _note(self, queue: _Queue[_Request], wait: Wait) -> None:
        queue.is_open, queue.paced_look = False, _PACED_LOOK if wait.is_pace else None
        if not wait.is_about_the_host:
            self._all_held_until = time.monotonic() + (wait.seconds or 0)


def _key(fetch: Fetch) -> Hashable:
    """Each of a host's price tiers has a breaker of its own."""
    return fetch.host, fetch._native.tier
