"""What the benchmarks share: the release binary, a sandbox, and the measuring of a process."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RETRYWISE = Path(os.environ.get("RETRYWISE", ROOT / "target/release/retrywise"))
# No proxy may come between a client and the sandbox.
ENV = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
ENV["ZENROWS_API_KEY"] = "benchmark"


@dataclass(frozen=True)
class Usage:
    seconds: float
    user: float
    system: float
    peak_mib: float
    stdout: str

    @property
    def cpu(self) -> float:
        return self.user + self.system


def measure(command: Sequence[object]) -> Usage:
    """Runs a command to its end, whatever its exit code."""
    with tempfile.TemporaryFile("w+") as stdout:
        began = time.monotonic()
        process = subprocess.Popen([str(word) for word in command], env=ENV, stdout=stdout)
        _, process.returncode, used = os.wait4(process.pid, 0)
        seconds = time.monotonic() - began
        stdout.seek(0)
        peak_mib = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Usage(seconds, used.ru_utime, used.ru_stime, peak_mib, stdout.read())


@dataclass(frozen=True)
class Sandbox:
    base_url: str

    def get(self, route: str) -> str:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.base_url.removesuffix("/v1/") + route) as answer:
            return str(answer.read().decode())

    def bill(self) -> Any:
        """The final bill: abandoned tries are waited for, since they are charged."""
        while (bill := json.loads(self.get("/bill")))["in_flight"]:
            time.sleep(0.05)
        return bill


@contextmanager
def sandbox(scenario: str = "healthy", **options: object) -> Iterator[Sandbox]:
    flags = [f"--{name}={value}" for name, value in options.items()]
    command = [str(RETRYWISE), "sandbox", scenario, "--listen=127.0.0.1:0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        assert server.stdout
        try:
            yield Sandbox(server.stdout.readline().decode().strip())
        finally:
            server.kill()


def table(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints a table in Markdown."""
    for row in [heading, ["---"] * len(heading), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
