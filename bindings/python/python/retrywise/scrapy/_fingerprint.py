"""Tells requests apart by the API's parameters, which are in their meta and not in their URL."""

from __future__ import annotations

import hashlib
import json

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.utils.misc import build_from_crawler, load_object

from .._policy import param_text

INNER_FINGERPRINTER = "_RETRYWISE_INNER_FINGERPRINTER"


class Fingerprinter:
    """Wraps the project's own. A request with no parameters of its own keeps its fingerprint."""

    def __init__(self, crawler: Crawler) -> None:
        inner = load_object(crawler.settings[INNER_FINGERPRINTER])
        self._inner = build_from_crawler(inner, crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Fingerprinter:
        return cls(crawler)

    def fingerprint(self, request: Request) -> bytes:
        plain: bytes = self._inner.fingerprint(request)
        if not (params := request.meta.get("retrywise_params")):
            return plain
        pairs = sorted((name, param_text(value)) for name, value in params.items())
        return hashlib.sha1(plain + json.dumps(pairs).encode(), usedforsecurity=False).digest()
