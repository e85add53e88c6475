"""Undoes an answer's content coding, whose label is often wrong, with urllib3's decoders."""

import io
import re

from urllib3 import HTTPResponse
from urllib3.exceptions import DecodeError

_NO_CODING = ("", "identity", "none", "binary")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")


class Undecodable(Exception):
    """The coding is damaged."""


class UnknownCoding(Undecodable):
    """No decoder for the coding is installed."""


class TooLarge(Exception):
    def __init__(self) -> None:
        super().__init__("the answer is too large; raise limits.answer to accept it")


def decode(body: bytes, coding: str, limit: int) -> bytes:
    """The page. That is `body` itself if it has no coding, whatever its label says."""
    labels = [it for it in map(str.strip, coding.lower().split(",")) if it not in _NO_CODING]
    if not (body and labels):
        return body
    try:
        page = _undo(body, labels, limit)
    except Undecodable:
        if not _is_text(body):
            raise
        return body
    return body if not page and _is_text(body) else page


def _undo(body: bytes, labels: list[str], limit: int) -> bytes:
    coding = ", ".join(labels)
    if not set(labels) <= set(HTTPResponse.CONTENT_DECODERS):
        raise UnknownCoding(f"the content encoding {coding[:40]!r} is not known")
    encoded = HTTPResponse(io.BytesIO(body), {"Content-Encoding": coding}, preload_content=False)
    page = bytearray()
    try:
        for chunk in encoded.stream(decode_content=True):
            page += chunk
            if len(page) > limit:
                raise TooLarge
    except DecodeError as error:
        raise Undecodable(f"the answer's {coding[:40]} encoding is damaged") from error
    return bytes(page)


def _is_text(body: bytes) -> bool:
    """Compressed data is full of control bytes."""
    return not _CONTROL.search(body, 0, 256)
