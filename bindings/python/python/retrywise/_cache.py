"""A fetch's dealings with the cache. Its rules are the core's."""

from __future__ import annotations

from typing import NamedTuple

from . import _core
from ._page_rules import Page, PageRules, first_to_reject, logger


class Hit(NamedTuple):
    """A page as the cache holds it, with its body decoded."""

    status: int
    headers: list[tuple[str, str]]
    body: bytes
    final_url: str | None


class Sender(NamedTuple):
    """What the cache must know of the library that sends a fetch's tries."""

    proxy: str | None = None
    """The URL of its proxy, with the login."""
    keeps_cookies: bool = False
    """It sends the cookies that a page sets with later requests."""
    hides_cookies: bool = False
    """It is the user's own, and may add cookies that the request does not show."""


class Visit:
    def __init__(self, page_rules: PageRules) -> None:
        self._page_rules = page_rules
        self.has_missed = False
        self.sender = Sender()

    def look(self, fetch: _core.Fetch) -> Hit | float | None:
        """The page that has ended the fetch, the seconds to wait for another caller, or a miss."""
        while not self.has_missed:
            found, seconds = fetch.look(*self.sender)
            self._warn(fetch)
            if found is None:
                self.has_missed = seconds is None
                return seconds
            hit = Hit(*found)
            page = Page(fetch.target, hit.status, dict(hit.headers), hit.body)
            if first_to_reject(self._page_rules, page) is None:
                fetch.serve()
                return hit
        return None

    def finish(self, fetch: _core.Fetch, answer: Hit | None) -> None:
        fetch.finish(answer)
        self._warn(fetch)

    def _warn(self, fetch: _core.Fetch) -> None:
        if problem := fetch.cache_problem():
            logger.warning("%s", problem)
