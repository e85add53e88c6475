"""The work and the knowledge that every client is given."""

from __future__ import annotations

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode, urlsplit

CONCURRENCY = 20
TIMEOUT = 180
PEER_RETRIES = 30
"""Failures are free. With 10, three of the peers lose pages to the outage or the rate limit."""
PAGE_TEXT = "stand-in"
"""Every real page has it, and no shell or CAPTCHA does."""
PARAMS = {"original_status": "true"}
"""Without it ZenRows reports a site's 429 as a block."""
TIERS = [
    {},
    {"js_render": "true"},
    {"premium_proxy": "true"},
    {"js_render": "true", "premium_proxy": "true"},
]
"""Cheapest first."""
AUTO = {"mode": "auto"}
BLOCKED = 422
TRANSIENT = (429, 500, 502, 503, 504)


@dataclass(frozen=True)
class Day:
    """Have a file for each of these URLs. The folder still holds what yesterday's run left."""

    urls: list[str]
    base_url: str
    key: str
    folder: str

    @classmethod
    def from_command_line(cls) -> Day:
        return cls(**json.loads(Path(sys.argv[1]).read_text()))

    @property
    def pages(self) -> Path:
        return Path(self.folder, "pages")

    @property
    def cache(self) -> Path:
        return Path(self.folder, "cache")

    def page(self, url: str) -> Path:
        return self.pages / quote(url, safe="")

    def api_url(self, url: str, tier: dict[str, str]) -> str:
        return f"{self.base_url}?{urlencode({'apikey': self.key, 'url': url, **PARAMS, **tier})}"


def is_real(body: bytes) -> bool:
    return PAGE_TEXT.encode() in body


def host_of(url: str) -> str:
    return urlsplit(url).netloc
