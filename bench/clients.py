"""The bulk clients, each as a command that does the same job against a sandbox."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

from peers.job import RETRIES, Job
from rig import KEY, RETRYWISE, Sandbox, measure, scratch_folder

OURS, ZENROWS, CURL = "`retrywise run`", "`zenrows`", "`curl --parallel`"
PATIENCE = 10
"""Seconds that ours waits for a parked host. Its default of 5 minutes suits real outages."""


def _retrywise(job: Job, input_file: Path) -> list[object]:
    input_file.write_text("\n".join(job.urls))
    return [
        *(RETRYWISE, "run", input_file, "--out", job.folder, "--base-url", job.base_url),
        *("--retries", RETRIES, "--concurrency", job.concurrency, "--timeout", job.timeout),
        *("--patience", PATIENCE, "--quiet"),
    ]


def curl_command(job: Job, input_file: Path) -> list[object]:
    """It writes curl's list of transfers to `input_file`."""
    with input_file.open("w") as config:
        for index, url in enumerate(job.urls):
            config.write(f'url = "{job.api_url(url)}"\noutput = "{job.page(index)}"\n')
    return [
        *("curl", "--disable", "--silent", "--no-progress-meter", "--fail"),
        # Without --parallel-immediate, curl first waits to see whether it can multiplex.
        *("--parallel", "--parallel-immediate", "--parallel-max", job.concurrency),
        *("--config", input_file),
    ]


def _curl(job: Job, input_file: Path) -> list[object]:
    return [*curl_command(job, input_file), "--retry", RETRIES, "--max-time", job.timeout]


def _python(module: str, job: Job, input_file: Path) -> list[object]:
    input_file.write_text(json.dumps(asdict(job)))
    return [sys.executable, "-m", f"peers.{module}", input_file]


CLIENTS: dict[str, Callable[[Job, Path], list[object]]] = {
    OURS: _retrywise,
    ZENROWS: partial(_python, "with_zenrows"),
    "Scrapy": partial(_python, "with_scrapy"),
    "Crawlee": partial(_python, "with_crawlee"),
    CURL: _curl,
}


def fetch(client: str, api: Sandbox, urls: int, concurrency: int, timeout: float) -> int:
    """Runs a client over that many of the sandbox's URLs, and counts the pages on disk."""
    scratch = scratch_folder()
    folder = scratch / "out"
    folder.mkdir()
    job = Job(api.urls(urls), api.base_url, KEY, concurrency, timeout, str(folder))
    usage = measure(CLIENTS[client](job, scratch / "input.txt"))
    saved = sum(1 for _ in folder.rglob("*.html"))
    # Ours and curl use their exit codes to say that some URLs failed, which is no fault here.
    if (usage.exit_code and client not in (OURS, CURL)) or not api.bill()["tries"]:
        raise SystemExit(f"{client} did not do the job:\n{usage.stderr}")
    return saved
