"""Which URL a request was first for, where the HTTP library follows redirects above us.

requests, httpx and Scrapy send each hop as a request of its own. The core must see the whole way,
to tell a withdrawn product that ends at the home page from a request for that page.
"""

from contextvars import ContextVar
from urllib.parse import unquote, urljoin

Hop = tuple[str | None, str]
"""The URL of the first request, if that was a GET, and the URL that is expected next."""

last_hop: ContextVar[Hop | None] = ContextVar("retrywise_last_hop", default=None)
"""requests and httpx send the next hop from the same thread or task."""

_REDIRECTS = (301, 302, 303, 307, 308)


def first_url(hop: Hop | None, method: str, url: str) -> str | None:
    """The URL that this request's redirects began at. None if that was not a GET."""
    if hop and _plain(hop[1]) == _plain(url):
        return hop[0]
    return url if method == "GET" else None


def next_hop(first: str | None, url: str, status: int, location: str | None) -> Hop | None:
    """What to remember of an answer to the request for `url`."""
    if status not in _REDIRECTS or not location:
        return None
    try:
        return first, urljoin(url, location)
    except ValueError:
        return None


def _plain(url: str) -> str:
    """Each library writes a `Location` in its own way."""
    return unquote(url.partition("#")[0]).rstrip("/").lower()
