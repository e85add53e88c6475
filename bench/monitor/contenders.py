"""Runs a real program for each night of the month, and scores the table that it writes."""

from __future__ import annotations

import asyncio
import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from urllib.parse import urlsplit

from rig import KEY, RETRYWISE, measure, scratch_folder

from .api import Api, start_of
from .task import SLOTS, WALL_TEXT, WITHDRAWN_TEXT, Night, read_table, sitemap_url
from .world import SHOPS, World


@dataclass(frozen=True)
class Program:
    commands: Callable[[Night], Sequence[Sequence[object]]]
    quiet: float
    """The longest that it pauses while it still has tries to send. Too low a figure adds time."""


@dataclass(frozen=True)
class Score:
    """One night's. The counts are by host."""

    credits: Counter[str]
    wrong_rows: Counter[str]
    seconds: float


def retrywise(target: str) -> Program:
    def commands(night: Night) -> list[list[object]]:
        offset = start_of(night.number).timestamp() - time.time()
        on_that_night = ["faketime", "-m", "--exclude-monotonic", "-f", f"{offset:+.0f}"]
        job = f"{night.folder}/job"
        run = [
            *(RETRYWISE, "run", *(f"--sitemap={sitemap_url(host)}" for host in SHOPS)),
            *("--out", job, "--escalate", "--schema", "product", "--keep-fresh", target),
            *("--reject-text", WALL_TEXT, "--missing-text", WITHDRAWN_TEXT, "--missing-ok"),
            *("--concurrency", SLOTS, "--base-url", night.base_url, "--quiet"),
        ]
        return [[*on_that_night, *run], [RETRYWISE, "export", job, "-o", night.table]]

    return Program(commands, quiet=0.03)


def peer(module: str) -> Program:
    command = [sys.executable, "-m", f"monitor.{module}"]
    return Program(lambda night: [[*command, json.dumps(asdict(night))]], quiet=0.3)


async def month(world: World, program: Program, schedules: dict[str, str]) -> list[Score]:
    api, folder, scores = Api(world, program.quiet), scratch_folder(), []
    async with api.serving() as base_url:
        for number in range(world.nights):
            api.begin(number)
            night = Night(number, base_url, KEY, str(folder), schedules)
            for command in program.commands(night):
                usage = await asyncio.to_thread(measure, command)
                if usage.exit_code or "Traceback" in usage.stderr:
                    raise RuntimeError(f"{command} failed on night {number}:\n{usage.stderr}")
            table, truth = read_table(night.table), world.truth(number)
            wrong = (url for url in table | truth if table.get(url) != truth.get(url))
            wrong_rows = Counter(urlsplit(url).netloc for url in wrong)
            scores.append(Score(api.credits, wrong_rows, api.clock.seconds))
    return scores
