"""The requests that brought no page, as JSON Lines that `retrywise run` accepts."""

import base64
import json
import os
import re
from functools import partial
from pathlib import Path
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler

from .._core import is_secret_header
from .._policy import param_text
from ._settings import logger


class FailedFile:
    """With a JOBDIR it covers the whole job; without one, the last crawl."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        jobdir = crawler.settings["JOBDIR"]
        name = re.sub(r"[^\w.-]", "_", str(getattr(crawler.spider, "name", "scrapy")))
        default = Path(jobdir, "failed.jsonl") if jobdir else f"{name}.failed.jsonl"
        chosen = crawler.settings.get("RETRYWISE_FAILED_FILE", default)
        self._path = Path(chosen) if chosen else None
        # An older list is replaced as late as can be, since the spider may be reading it.
        self._is_stale = not jobdir
        self._rows = 0

    def add(
        self,
        request: Request,
        url: str,
        params: dict[str, Any],
        headers: list[tuple[bytes, bytes]],
        reason: str,
    ) -> None:
        row: dict[str, object] = {"url": url, "method": request.method, "reason": reason}
        if params:
            row["params"] = {name: param_text(value) for name, value in params.items()}
        texts = ([part.decode(errors="replace") for part in it] for it in headers)
        # The next client chooses its own encodings.
        if safe := [
            it for it in texts if not (is_secret_header(it[0]) or it[0] == "Accept-Encoding")
        ]:
            row["headers"] = safe
        if request.body:
            try:
                row["body"] = request.body.decode()
            except UnicodeDecodeError:
                row["body_base64"] = base64.b64encode(request.body).decode()
        if self._write(json.dumps(row) + "\n", about="a request"):
            self._rows += 1
            assert self._crawler.stats
            self._crawler.stats.inc_value("retrywise/set_aside")

    def close(self) -> None:
        if self._rows:
            logger.info("Set aside %d requests in %s", self._rows, self._path)
        elif self._is_stale and self._path and self._path.exists():
            self._write("", about="an empty list")

    def _write(self, text: str, about: object) -> bool:
        if self._path is None:
            return False
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            # A URL or a body may hold a login, and is needed to send the request again.
            mode, private = "w" if self._is_stale else "a", partial(os.open, mode=0o600)
            with open(self._path, mode, encoding="utf-8", opener=private) as file:
                file.write(text)
        except OSError as error:
            logger.error("Could not set aside %s: %s. Check RETRYWISE_FAILED_FILE.", about, error)
            return False
        self._is_stale = False
        return True
