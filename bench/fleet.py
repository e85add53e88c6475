"""Measures the tries a second that one Redis carries for one account, as its fleet grows."""

from __future__ import annotations

import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

from rig import ENV, RETRYWISE, Sandbox, arguments, measure, sandbox, table

MEMBERS = (2, 8, 32)
SLOTS = 100
HOSTS = 10
# More than any fleet finishes in the time that it is given.
URLS_A_SECOND = 15_000


@contextmanager
def running(*command: object) -> Iterator[subprocess.Popen[str]]:
    words = [str(word) for word in command]
    with subprocess.Popen(words, env=ENV, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def redis(folder: Path) -> Iterator[str]:
    """Runs a server that keeps nothing on disk, and gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ("--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder)
    with running("redis-server", *flags) as server:
        if not any("Ready to accept" in line for line in server.stdout or ()):
            raise SystemExit("redis-server did not start")
        yield f"redis://127.0.0.1:{port}"


@dataclass(frozen=True)
class Counters:
    seconds: float
    tries: float
    reads: float
    writes: float
    redis_cpu: float

    @staticmethod
    def now(api: Sandbox, fleet: str) -> Counters:
        lines = measure(["redis-cli", "-u", fleet, "INFO", "all"]).stdout.splitlines()
        info = dict(line.split(":", 1) for line in lines if ":" in line)

        def calls(command: str) -> int:
            return int(info[f"cmdstat_{command}"].split(",")[0].removeprefix("calls="))

        cpu = float(info["used_cpu_user"]) + float(info["used_cpu_sys"])
        tries = json.loads(api.get("/bill"))["tries"]
        return Counters(time.monotonic(), tries, calls("mget"), calls("evalsha"), cpu)

    def since(self, earlier: Counters) -> Counters:
        return Counters(*(a - b for a, b in zip(astuple(self), astuple(earlier), strict=True)))


def carry(members: int, seconds: float) -> Counters:
    """What a fleet does in this long, once all its members are at work."""
    warm_up = seconds / 4
    urls = int(URLS_A_SECOND * (warm_up + seconds) / members)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        api = stack.enter_context(sandbox(slots=SLOTS, latency="0"))
        fleet = stack.enter_context(redis(scratch))
        # Under a cap, no try leaves without the server's word.
        flags = (f"--base-url={api.base_url}", f"--fleet={fleet}", "--max-credits=1000000000", "-q")
        runs = {}
        for member in range(members):
            listing, job = scratch / f"{member}.txt", scratch / str(member)
            lines = (f"https://shop{n % HOSTS}.test/{member}/{n}\n" for n in range(urls))
            listing.write_text("".join(lines))
            runs[job] = stack.enter_context(
                running(RETRYWISE, "run", listing, "--out", job, *flags)
            )

        def check() -> None:
            if any(run.poll() is not None for run in runs.values()):
                raise SystemExit(f"one of {members} members ended before the time was up")

        while not all((job / "fleet.json").exists() for job in runs):
            check()
            time.sleep(0.1)
        time.sleep(warm_up)
        before = Counters.now(api, fleet)
        time.sleep(seconds)
        carried = Counters.now(api, fleet).since(before)
        check()
        if not carried.tries:
            raise SystemExit(f"{members} members sent nothing in {seconds} s")
        return carried


def row(members: int, it: Counters) -> list[object]:
    per_try = (f"{count / it.tries:.1f}" for count in (it.reads, it.writes))
    cpu = [f"{it.redis_cpu / it.seconds:.0%}", f"{it.redis_cpu / it.tries * 1e6:,.0f} µs"]
    return [members, f"{it.tries / it.seconds:,.0f}", *per_try, *cpu]


def main() -> None:
    seconds = 1.5 if arguments(__doc__).parse_args().quick else 6
    rows = [row(members, carry(members, seconds)) for members in MEMBERS]
    print(
        f"Each member is a capped `run`. The sandbox has {SLOTS} slots and answers at once, and all"
        " share this machine's cores with Redis. Writes include those that were refused.\n"
    )
    heading = ["Members", "Tries a second", "Reads a try", "Writes a try"]
    table([*heading, "Redis's use of a core", "Redis's CPU a try"], rows)


if __name__ == "__main__":
    main()
