"""Names a download handler's exception as the core does."""

import re
import ssl
from typing import Any

from OpenSSL import SSL
from scrapy import exceptions
from scrapy.core.downloader.handlers.http11 import TunnelError
from service_identity import VerificationError
from twisted.internet import error as twisted
from twisted.internet.defer import CancelledError
from twisted.web._newclient import ParseError

_BY_TYPE: tuple[tuple[type[Exception], str], ...] = (
    (exceptions.UnsupportedURLSchemeError, "malformed"),
    (exceptions.CannotResolveHostError, "dns"),
    (exceptions.DownloadConnectionRefusedError, "refused"),
    (twisted.ConnectError, "refused"),
    (exceptions.DownloadTimeoutError, "read-timeout"),
    (exceptions.ResponseDataLossError, "cut-body"),
    # Scrapy cancels a download by itself only at DOWNLOAD_MAXSIZE.
    (exceptions.DownloadCancelledError, "too-large"),
    (CancelledError, "cancelled"),
)


def failure_name(error: Exception, *, proxied: bool) -> str:
    """Whatever is not known to have stayed unsent is a reset, which may have been charged."""
    if isinstance(error, TunnelError):
        # The status is only to be had from the text.
        status = re.search(r"'status': (\d{3})", str(error))
        return f"proxy-refused-{status[1]}" if status else "proxy-refused"
    # aiohttp's errors are known by name, since Scrapy 2.18 does not install it.
    cause: Any = error.__cause__
    if type(cause).__name__ == "ClientHttpProxyError":
        return f"proxy-refused-{cause.status}"
    reasons = [it.value for it in getattr(cause, "reasons", ())]
    is_unparsed = any(isinstance(it, ParseError | ValueError) for it in reasons)
    if isinstance(cause, ssl.CertificateError) or any(map(_is_bad_certificate, reasons)):
        return "certificate"
    if is_unparsed or type(cause).__name__ == "ClientResponseError":
        return "malformed-answer"
    name = next((name for kind, name in _BY_TYPE if isinstance(error, kind)), "reset")
    if isinstance(error.__cause__, twisted.TimeoutError):
        name = "connect-timeout"
    is_unreachable = name in ("dns", "refused", "connect-timeout")
    return "proxy-unreachable" if proxied and is_unreachable else name


def _is_bad_certificate(error: Exception) -> bool:
    is_unverified = isinstance(error, SSL.Error) and "certificate verify failed" in str(error)
    return is_unverified or isinstance(error, VerificationError)
