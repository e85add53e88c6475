"""What httpx's errors and connections mean to the core, for every client that sends with it."""

from __future__ import annotations

import re
import socket
from contextlib import suppress

import httpx

from ._coding import TooLarge, Undecodable, decode
from ._diagnose import connect_failure
from ._errors import RetrywiseError

# The transport for a try that wants a new connection keeps none.
UNPOOLED = httpx.Limits(max_connections=None, max_keepalive_connections=0)
_ENDED = re.compile("disconnected|closed|ConnectionTerminated|StreamReset", re.IGNORECASE)


class AnswerTooLarge(RetrywiseError, httpx.TransportError):
    """The answer is over `limits.answer`."""


def retire_connection(head: httpx.Response) -> None:
    """Has the pool drop a response's connection when the response is closed."""
    # With HTTP/2, other tries share it.
    if (stream := head.extensions.get("network_stream")) and head.http_version != "HTTP/2":
        with suppress(OSError, AttributeError):  # It has closed already.
            stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)


def decoded(head: httpx.Response, body: bytes, limit: int) -> bytes:
    """`decode`, with httpx's errors."""
    try:
        return decode(body, head.headers.get("Content-Encoding", ""), limit)
    except TooLarge as error:
        raise AnswerTooLarge(str(error)) from None
    except Undecodable as error:
        raise httpx.DecodingError(str(error)) from error


def sent_failure(error: Exception, *, answer_began: bool) -> str:
    """The core's name for a failure after the request may have gone out."""
    if isinstance(error, httpx.TimeoutException):
        return "read-timeout"
    if isinstance(error, AnswerTooLarge):
        return "too-large"
    if isinstance(error, httpx.DecodingError):
        return "undecodable"
    # httpcore tells a connection that ended from an answer that it cannot parse only in words.
    if isinstance(error, httpx.RemoteProtocolError) and not _ENDED.search(str(error)):
        return "malformed-answer"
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
