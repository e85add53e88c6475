"""Describes a try in the core's terms, the same way for every HTTP library."""

import socket
import ssl
from collections.abc import Iterable, Sized

_CUT = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError, ssl.SSLWantReadError)


def connect_failure(error: BaseException, *, via_proxy: bool) -> str:
    """The name of a failure to connect, from the system's error underneath it."""
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return "certificate"
    if isinstance(cause, ssl.SSLError):
        was_cut = isinstance(cause, _CUT) or "EOF" in (getattr(cause, "reason", None) or "")
        return "handshake" if was_cut else "tls"
    if cause is None or isinstance(cause, ConnectionResetError | BrokenPipeError):
        return "handshake"
    if via_proxy:
        return "proxy-unreachable"
    if isinstance(cause, socket.gaierror):
        return "dns"
    return "connect-timeout" if isinstance(cause, TimeoutError) else "refused"


def head_size(headers: Iterable[tuple[Sized, Sized]]) -> int:
    """About how many bytes a message takes before its body, its URL apart."""
    return len("HTTP/1.1 200 OK\r\n\r\n") + sum(len(name) + len(it) + 4 for name, it in headers)
