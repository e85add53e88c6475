"""Tells which of httpx's errors mean that a request was never sent."""

from __future__ import annotations

import re

import httpx

from ._diagnose import connect_failure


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
