"""Two things that urllib3 offers no hook for, added to its connections.

It raises the same exceptions before and after a request has left, and only the second kind can
have been charged. And it copies the URL into its logs and exceptions, so the query with the key in
it is put in only as the request line is written.
"""

import re
import threading
from functools import cache
from typing import Any

from urllib3.util.ssl_match_hostname import CertificateError

from ._diagnose import connect_failure


class _Current(threading.local):
    """The try that this thread is sending."""

    secret_query: str | None = None
    connect_error: Exception | None = None


current = _Current()


class _Watched:
    def connect(self) -> None:
        try:
            super().connect()  # type: ignore[misc]
        except Exception as error:
            current.connect_error = error
            raise

    def putrequest(self, method: str, url: str, *args: Any, **kwargs: Any) -> None:
        if current.secret_query is not None:
            url = f"{url.partition('?')[0]}?{current.secret_query}"
        super().putrequest(method, url, *args, **kwargs)  # type: ignore[misc]


def watch(pool: Any) -> None:
    """Has a pool make such connections, whatever kind it makes: plain, TLS or SOCKS."""
    if not issubclass(pool.ConnectionCls, _Watched):
        pool.ConnectionCls = _watched(pool.ConnectionCls)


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
