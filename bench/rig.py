"""What the benchmarks share: the release binary, its servers, measuring, and tables."""

from __future__ import annotations

import argparse
import atexit
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RETRYWISE = Path(os.environ.get("RETRYWISE", ROOT / "target/release/retrywise"))
KEY = "benchmark"
# No proxy may come between a client and the sandbox.
ENV = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
ENV["ZENROWS_API_KEY"] = KEY
STATE = tempfile.TemporaryDirectory()
ENV["XDG_STATE_HOME"] = STATE.name
ENV["PYTHONPATH"] = str(ROOT / "bench")


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, only to see that it runs")
    return parser


@dataclass(frozen=True)
class Usage:
    seconds: float
    user: float
    system: float
    peak_mib: float
    stdout: str
    stderr: str
    exit_code: int

    @property
    def cpu(self) -> float:
        return self.user + self.system


def measure(command: Sequence[object]) -> Usage:
    """Runs a command to its end, whatever its exit code."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        began = time.monotonic()
        process = subprocess.Popen(words, env=ENV, stdout=stdout, stderr=stderr)
        _, status, used = os.wait4(process.pid, 0)
        seconds = time.monotonic() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        return Usage(
            seconds=seconds,
            user=used.ru_utime,
            system=used.ru_stime,
            peak_mib=used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
            stdout=stdout.read(),
            stderr=stderr.read(),
            exit_code=process.returncode,
        )


def scratch_folder() -> Path:
    """It lasts until the end. Just after many files are deleted, ext4 makes new ones slowly."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return Path(folder)


def medians(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The contenders take turns, so that a slow spell of the machine falls on all alike."""
    results = [[run() for run in contenders.values()] for _ in range(rounds)]
    return dict(zip(contenders, map(statistics.median, zip(*results, strict=True)), strict=True))


@dataclass(frozen=True)
class Sandbox:
    base_url: str

    def get(self, route: str) -> str:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.base_url.removesuffix("/v1/") + route) as answer:
            return str(answer.read().decode())

    def urls(self, count: int) -> list[str]:
        return self.get(f"/urls?count={count}").split()

    def bill(self) -> Any:
        """The final bill: abandoned tries are waited for, since they are charged."""
        while (bill := json.loads(self.get("/bill")))["in_flight"]:
            time.sleep(0.05)
        return bill


@dataclass(frozen=True)
class Gateway:
    base_url: str


@contextmanager
def _server(*words: str, **options: object) -> Iterator[str]:
    """Runs one of our servers on a free port, and gives its base URL."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [str(RETRYWISE), *words, "--listen=127.0.0.1:0", *flags]
    with (
        tempfile.TemporaryFile("w+") as stderr,
        subprocess.Popen(command, env=ENV, stdout=subprocess.PIPE, stderr=stderr) as server,
    ):
        assert server.stdout
        try:
            if not (base_url := server.stdout.readline().decode().strip()):
                stderr.seek(0)
                raise SystemExit(f"`retrywise {words[0]}` did not start: {stderr.read()}")
            yield base_url
        finally:
            server.kill()


@contextmanager
def sandbox(scenario: str = "healthy", **options: object) -> Iterator[Sandbox]:
    with _server("sandbox", scenario, **options) as base_url:
        yield Sandbox(base_url)


@contextmanager
def gateway(upstream: str, *flags: str, **options: object) -> Iterator[Gateway]:
    with _server("serve", *flags, base_url=upstream, log="error", **options) as base_url:
        yield Gateway(base_url)


def table(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints a table in Markdown."""
    for row in [heading, ["---"] * len(heading), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
