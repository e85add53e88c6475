"""When a peer fetches a page again. The real peers and the model of them share these rules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

from .task import date_of

DAYS = (1, 2, 3, 4, 5, 6, 7, 10, 14, 30)


class Visit(NamedTuple):
    night: int
    interval: float = 1


class Schedule:
    def is_due(self, url: str, last: Visit, night: int, lastmod: str) -> bool:
        raise NotImplementedError

    def next_interval(self, interval: float, has_changed: bool) -> float:
        return interval


class Lastmod(Schedule):
    def is_due(self, url: str, last: Visit, night: int, lastmod: str) -> bool:
        return lastmod > date_of(last.night).isoformat()


@dataclass(frozen=True)
class Expiry(Schedule):
    days: int

    def is_due(self, url: str, last: Visit, night: int, lastmod: str) -> bool:
        return night - last.night >= self.days


@dataclass(frozen=True)
class Rotation(Schedule):
    """An equal share of the pages each night."""

    days: int

    def is_due(self, url: str, last: Visit, night: int, lastmod: str) -> bool:
        return (night + crc32(url.encode())) % self.days == 0


@dataclass(frozen=True)
class Adaptive(Schedule):
    """Each page has an interval, which shrinks after a change and grows after none."""

    shrink: float
    grow: float
    most_days: int

    def is_due(self, url: str, last: Visit, night: int, lastmod: str) -> bool:
        return night - last.night >= round(last.interval)

    def next_interval(self, interval: float, has_changed: bool) -> float:
        return min(max(interval * (self.shrink if has_changed else self.grow), 1), self.most_days)


LASTMOD, NIGHTLY = "trust lastmod", "every night"
FOR_A_CACHE: dict[str, Schedule] = {
    NIGHTLY: Expiry(1),
    LASTMOD: Lastmod(),
    **{f"expire after {days} days": Expiry(days) for days in DAYS[1:]},
    **{f"rotate over {days} days": Rotation(days) for days in DAYS[1:]},
}
FOR_A_LOOP: dict[str, Schedule] = {
    **FOR_A_CACHE,
    **{f"halve or double, up to {days} days": Adaptive(0.5, 2, days) for days in DAYS[1:]},
    # The factors of Nutch's adaptive schedule.
    **{f"times 0.8 or 1.4, up to {days} days": Adaptive(0.8, 1.4, days) for days in DAYS[1:]},
}
