"""Kills a run again and again, and compares its uncertain rows with what the sandbox received."""

from __future__ import annotations

import json
import random
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from rig import ENV, RETRYWISE, Sandbox, arguments, measure, sandbox, table

SLOTS = 20


@dataclass(frozen=True)
class Pace:
    latency_ms: int
    seconds: float
    """A run lasts from one to two times this after its first try, so its slots are full."""
    urls_a_run: int


PACES = [Pace(200, 0.8, 200), Pace(20, 0.2, 500), Pace(0, 0.05, 5_000)]


def run_and_kill(command: list[str], api: Sandbox, seconds: float) -> None:
    before = api.bill()["tries"]
    with subprocess.Popen(command, env=ENV, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None and json.loads(api.get("/bill"))["tries"] == before:
            time.sleep(0.02)
        time.sleep(seconds)
        if run.poll() is not None:
            raise SystemExit("the run ended before it could be killed")
        run.kill()


def row(pace: Pace, kills: int) -> list[object]:
    moments = random.Random(0)
    with (
        tempfile.TemporaryDirectory() as scratch,
        sandbox(slots=SLOTS, latency=f"{pace.latency_ms}ms") as api,
    ):
        listing, job = Path(scratch, "urls.txt"), Path(scratch, "job")
        urls = range(kills * pace.urls_a_run)
        listing.write_text("".join(f"https://shop{i % 10}.test/item/{i}\n" for i in urls))
        command = [str(RETRYWISE), "run", str(listing), f"--out={job}", "--quiet"]
        command += [f"--base-url={api.base_url}", f"--concurrency={SLOTS}"]
        for _ in range(kills):
            run_and_kill(command, api, pace.seconds * moments.uniform(1, 2))
        # The cap is passed already, so this run only settles the last one's open tries.
        summary = json.loads(measure([*command, "--max-credits=1", "--json"]).stdout)
        bill = api.bill()
    received = bill["tries"] - summary["done"]
    counts = (summary["uncertain"], received, summary["uncertain"] - received)
    each = [f"{count / kills:.1f}" for count in counts]
    return [f"{pace.latency_ms} ms", *each, bill["double_charged"]]


def main() -> None:
    kills = 1 if arguments(__doc__).parse_args().quick else 10
    rows = [row(pace, kills) for pace in PACES]
    print(f"Uncertain rows for each of {kills} kills, at {SLOTS} slots.\n")
    counted = ["Uncertain", "Received by the sandbox", "Never received", "Double charges"]
    table(["Latency", *counted], rows)


if __name__ == "__main__":
    main()
