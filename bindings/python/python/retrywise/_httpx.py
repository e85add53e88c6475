"""What httpx's errors and connections mean to the core, for every client that sends with it."""

from __future__ import annotations

import re
from typing import Any

import httpx

from ._diagnose import connect_failure
from ._errors import RetrywiseError

# The transport for a try that wants a new connection keeps none.
UNPOOLED = httpx.Limits(max_connections=None, max_keepalive_connections=0)


class AnswerTooLarge(RetrywiseError, httpx.TransportError):
    """The answer is over `limits.answer`."""


def socket_of(head: httpx.Response) -> Any:
    """Closed before the response is, this leaves the pool. With HTTP/2 other tries share it."""
    return None if head.http_version == "HTTP/2" else head.extensions.get("network_stream")


def sent_failure(error: Exception, *, answer_began: bool) -> str:
    """The core's name for a failure after the request may have gone out."""
    if isinstance(error, httpx.TimeoutException):
        return "read-timeout"
    if isinstance(error, AnswerTooLarge):
        return "too-large"
    if isinstance(error, httpx.DecodingError):
        return "undecodable"
    return "cut-body" if answer_began else "reset"


def unsent_failure(error: Exception, *, via_proxy: bool) -> str | None:
    """The core's name for the failure, or None if the request may have gone out."""
    if isinstance(error, httpx.ConnectTimeout | httpx.PoolTimeout):
        return "proxy-unreachable" if via_proxy else "connect-timeout"
    if isinstance(error, httpx.ConnectError):
        return connect_failure(error, via_proxy=via_proxy)
    if isinstance(error, httpx.ProxyError):
        status = re.match(r"\d{3}", str(error))  # httpcore gives it only as text.
        return f"proxy-refused-{status[0]}" if status else "proxy-refused"
    if isinstance(error, httpx.LocalProtocolError | httpx.UnsupportedProtocol | httpx.InvalidURL):
        return "malformed"
    return None
