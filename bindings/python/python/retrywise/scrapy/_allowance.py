"""Stops a download that outgrows its try's share of a cap in bytes."""

from collections.abc import Iterator
from contextlib import contextmanager

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload


class Outgrown(StopDownload):
    """Scrapy gives it the part of the response that has come."""


class Allowances:
    def __init__(self, crawler: Crawler) -> None:
        self._signals = crawler.signals
        self._left: dict[Request, int] = {}

    @contextmanager
    def hold(self, request: Request, most: int) -> Iterator[None]:
        # Not before now, as a signal for every chunk would slow a crawl that has no such cap.
        self._signals.connect(self._count, signals.bytes_received)
        self._left[request] = most
        try:
            yield
        finally:
            del self._left[request]

    def _count(self, data: bytes, request: Request) -> None:
        if request in self._left:
            self._left[request] -= len(data)
            if self._left[request] < 0:
                raise Outgrown
