"""What Scrapy has no setting for, done to the pool of its Twisted download handler."""

from scrapy import Request
from scrapy.utils.httpobj import urlparse_cached
from twisted.web.client import HTTPConnectionPool


def never_resend(handler: object) -> None:
    """The pool would resend a GET, unseen, when a reused connection closes unanswered."""
    if isinstance(pool := getattr(handler, "_pool", None), HTTPConnectionPool):
        pool.retryAutomatically = False


def drop_idle(handler: object, request: Request) -> None:
    """Closes the idle connections that could carry this request."""
    host = urlparse_cached(request).hostname or ""
    if isinstance(pool := getattr(handler, "_pool", None), HTTPConnectionPool):
        # Plain requests through a proxy share its connections, whatever their hosts.
        for key, idle in pool._connections.items():
            if key[1] == host.encode() or (key[0] == b"http-proxy" and request.meta.get("proxy")):
                for connection in list(idle):
                    pool._timeouts[connection].cancel()
                    pool._removeConnection(key, connection)  # type: ignore[no-untyped-call]
