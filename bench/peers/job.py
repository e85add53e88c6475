"""The work that every client is given."""

from __future__ import annotations

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

RETRIES = 2


@dataclass(frozen=True)
class Job:
    """Fetch the URLs through the API, and save each page to a file of its own."""

    urls: list[str]
    base_url: str
    key: str
    concurrency: int
    timeout: float
    folder: str

    @classmethod
    def from_command_line(cls) -> Job:
        return cls(**json.loads(Path(sys.argv[1]).read_text()))

    def api_url(self, url: str) -> str:
        return f"{self.base_url}?{urlencode({'apikey': self.key, 'url': url})}"

    def page(self, index: int) -> Path:
        return Path(self.folder, f"{index}.html")
