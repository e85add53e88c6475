"""A forked child must not use its parent's connections, and has none of its threads."""

import os
from typing import Protocol
from weakref import WeakSet


class Inherited(Protocol):
    def _renew(self) -> None: ...


_inherited: WeakSet[Inherited] = WeakSet()


def renew_after_fork(holder: Inherited) -> None:
    _inherited.add(holder)


def _renew_all() -> None:
    for holder in list(_inherited):
        holder._renew()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_all)
