"""Keeps a job's pages in flight when its process is told to end."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import _core

# A signal's handler runs only between two waits.
LONGEST_WAIT = 0.1

_running: list[tuple[_core.Job, int]] = []


def close(job: _core.Job, owner: int) -> None:
    """Waits for the tries in flight, unless Ctrl-C comes. A fork has none of the job's threads."""
    if os.getpid() != owner:
        return
    closing = job.close()
    try:
        _wait_for(closing)
    except KeyboardInterrupt:
        job.abandon()
        raise


@contextmanager
def closed_at_sigterm(job: _core.Job) -> Iterator[None]:
    """Has SIGTERM close the job before it ends the process, unless the program has a handler."""
    entry = job, os.getpid()
    _running.append(entry)
    _replace_handler(signal.SIG_DFL, _close_all_and_end)
    try:
        yield
    finally:
        _running.remove(entry)
        if not _running:
            _replace_handler(_close_all_and_end, signal.SIG_DFL)


def _wait_for(work: _core.Work) -> None:
    while not work.wait(LONGEST_WAIT):
        pass


def _replace_handler(old: object, new: "signal._HANDLER") -> None:
    is_on_the_main_thread = threading.current_thread() is threading.main_thread()
    if is_on_the_main_thread and signal.getsignal(signal.SIGTERM) is old:
        signal.signal(signal.SIGTERM, new)


def _close_all_and_end(number: int, _: object) -> None:
    # `timeout` sends SIGTERM twice, and means it once.
    signal.signal(number, signal.SIG_IGN)
    own = [job for job, owner in _running if owner == os.getpid()]
    with suppress(KeyboardInterrupt):
        for closing in [job.close() for job in own]:
            _wait_for(closing)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
