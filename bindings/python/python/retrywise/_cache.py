"""What a fetch tells the cache, and gets from it. Its rules are the core's."""

from typing import NamedTuple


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
