"""What Scrapy has no setting for, done to the pools of its Twisted and aiohttp handlers."""

from typing import Any

from scrapy import Request
from scrapy.utils.httpobj import urlparse_cached
from twisted.web.client import HTTPConnectionPool


def never_resend(handler: Any) -> None:
    """Either would resend a GET, unseen, when a reused connection closes unanswered."""
    if isinstance(getattr(handler, "_pool", None), HTTPConnectionPool):
        handler._pool.retryAutomatically = False
    elif _uses_aiohttp(handler):
        handler._session._retry_connection = False


def drop_idle(handler: Any, request: Request) -> None:
    """Closes the idle connections that could carry this request."""
    host, proxy = urlparse_cached(request).hostname or "", request.meta.get("proxy") or ""
    # Plain requests through a proxy share its connections, whatever their hosts.
    if isinstance(getattr(handler, "_pool", None), HTTPConnectionPool):
        for key, idle in handler._pool._connections.items():
            if key[1] == host.encode() or (key[0] == b"http-proxy" and proxy):
                for connection in list(idle):
                    handler._pool._timeouts[connection].cancel()
                    handler._pool._removeConnection(key, connection)
    elif _uses_aiohttp(handler):
        for key, idle in handler._session.connector._conns.items():
            if key.host == host or key.host in proxy:
                for protocol, _ in idle:
                    protocol.close()


def _uses_aiohttp(handler: Any) -> bool:
    return hasattr(getattr(handler, "_session", None), "_retry_connection")
