"""What urllib3 offers no hook for, added to its pools and connections.

It raises the same exceptions before and after a request has left, and only the second kind can
have been charged. It copies the URL into its logs and exceptions, so the query with the key in it
is put in only as the request line is written. And it cannot be asked for a new connection.
"""

import re
import threading
import weakref
from functools import cache, partial
from typing import Any

from urllib3.util.ssl_match_hostname import CertificateError

from ._diagnose import connect_failure


class _Current(threading.local):
    """The try that this thread is sending."""

    secret_query: str | None = None
    new_connection = False
    connection: Any = None
    connect_error: Exception | None = None


current = _Current()


class _Watched:
    is_retired = False

    def connect(self) -> None:
        try:
            super().connect()  # type: ignore[misc]
        except Exception as error:
            current.connect_error = error
            raise

    def putrequest(self, method: str, url: str, *args: Any, **kwargs: Any) -> None:
        current.connection = self
        if current.secret_query is not None:
            url = f"{url.partition('?')[0]}?{current.secret_query}"
        super().putrequest(method, url, *args, **kwargs)  # type: ignore[misc]


def watch(pool: Any) -> None:
    """Has a pool make such connections, whatever kind it makes: plain, TLS or SOCKS."""
    if not issubclass(pool.ConnectionCls, _Watched):
        pool.ConnectionCls = _watched(pool.ConnectionCls)
        pool._get_conn = partial(_get_connection, weakref.proxy(pool), type(pool)._get_conn)


def _get_connection(pool: Any, get: Any, timeout: float | None = None) -> Any:
    connection = get(pool, timeout)
    if not (current.new_connection or getattr(connection, "is_retired", False)):
        return connection
    connection.close()
    return pool._new_conn()


@cache
def _watched(connection: type) -> type:
    return type(connection.__name__, (_Watched, connection), {})


def unsent_failure(*, via_proxy: bool) -> str | None:
    """How this thread's try failed, if it failed before anything was sent."""
    error = current.connect_error
    if error is None:
        return None
    if isinstance(error, CertificateError):
        return "certificate"
    # http.client gives the proxy's status only as text.
    if refusal := re.match(r"Tunnel connection failed: (\d{3})", str(error)):
        return f"proxy-refused-{refusal[1]}"
    return connect_failure(error, via_proxy=via_proxy)
