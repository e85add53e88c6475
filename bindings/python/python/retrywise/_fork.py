"""A forked child must not use its parent's connections, and has none of its threads."""

import os
from typing import Protocol
from weakref import WeakSet

from ._core import Engine


class Inherited(Protocol):
    def _renew(self) -> None: ...


_inherited: WeakSet[Inherited] = WeakSet()
_engines: WeakSet[Engine] = WeakSet()


def renew_after_fork(holder: Inherited) -> None:
    _inherited.add(holder)


def close_before_fork(holder: Engine) -> None:
    """A child would take itself to hold the locks of its parent's open SQLite files.

    It would also have a cap of its own, unless that moves to a ledger.
    """
    _engines.add(holder)


def _close_all() -> None:
    for holder in list(_engines):
        holder.prepare_to_fork()


def _renew_all() -> None:
    for holder in list(_inherited):
        holder._renew()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_all, after_in_child=_renew_all)
