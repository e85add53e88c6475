"""Keeps many callers on the gateway, some hanging up, and checks pages, charges and memory."""

from __future__ import annotations

import asyncio
import random
import resource
import time
from collections import Counter
from collections.abc import Iterator
from itertools import count
from urllib.parse import urlencode, urlsplit

from rig import KEY, Gateway, arguments, gateway, sandbox, table

LEAVING = 0.1
"""The share of calls that hang up early."""
RETURNING = 0.5
"""The share of those that ask again. The others leave any paid page to age out."""
RETURN_AFTER = 0.2
HOSTS = 50
GIVE_UP_AFTER = 120
BROKEN = (OSError, asyncio.IncompleteReadError, asyncio.TimeoutError)


class Connection:
    """One caller's HTTP/1.1 connection, made when first needed and after each hang-up."""

    def __init__(self, base_url: str) -> None:
        self.base = urlsplit(base_url)
        self.streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def ask(self, url: str) -> None:
        if self.streams is None:
            self.streams = await asyncio.open_connection(self.base.hostname, self.base.port)
        _, writer = self.streams
        target = f"{self.base.path}?{urlencode({'apikey': KEY, 'url': url})}"
        writer.write(f"GET {target} HTTP/1.1\r\nHost: {self.base.netloc}\r\n\r\n".encode())

    async def answer(self) -> tuple[int, bytes]:
        assert self.streams
        reader, _ = self.streams
        head = await reader.readuntil(b"\r\n\r\n")
        status_line, *lines = head.decode().lower().strip().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines)
        body = await reader.readexactly(int(headers["content-length"]))
        if headers.get("connection") == "close":
            self.close()
        return int(status_line.split()[1]), body

    async def hang_up(self) -> bool:
        """Ends our side, and says whether an answer had left the gateway before it noticed."""
        assert self.streams
        reader, writer = self.streams
        writer.write_eof()
        return bool(await reader.read())

    def close(self) -> None:
        if self.streams:
            self.streams[1].close()
        self.streams = None


class Crowd:
    """Callers that each ask for one new URL after another."""

    def __init__(self, base_url: str, urls: Iterator[str]) -> None:
        self.base_url = base_url
        self.urls = urls
        self.random = random.Random(0)
        self.endings: Counter[str] = Counter()
        self.latest_seconds = 0.0

    async def caller(self, until: float) -> None:
        connection = Connection(self.base_url)
        while time.monotonic() < until:
            call = self.leave if self.random.random() < LEAVING else self.stay
            await call(connection, next(self.urls))
        connection.close()

    async def leave(self, connection: Connection, url: str) -> None:
        """Hangs up at any moment of a call's life: in the queue, or while its try is in flight."""
        try:
            await connection.ask(url)
            await asyncio.sleep(self.random.uniform(0, self.latest_seconds))
            was_answered = await asyncio.wait_for(connection.hang_up(), GIVE_UP_AFTER)
        except BROKEN:
            self.endings["failed"] += 1
            return
        finally:
            connection.close()
        self.endings["left"] += 1
        # A page that was already on its way is delivered, and asking again would rightly buy it.
        if not was_answered and self.random.random() < RETURNING:
            await asyncio.sleep(RETURN_AFTER)
            await self.stay(connection, url)

    async def stay(self, connection: Connection, url: str) -> None:
        began = time.monotonic()
        try:
            await connection.ask(url)
            status, body = await asyncio.wait_for(connection.answer(), GIVE_UP_AFTER)
        except BROKEN:
            connection.close()
            self.endings["failed"] += 1
            return
        self.latest_seconds = time.monotonic() - began
        if status != 200:
            self.endings["failed"] += 1
        else:
            self.endings["page" if f"<code>{url}</code>".encode() in body else "wrong"] += 1


async def load(
    server: Gateway, urls: Iterator[str], callers: int, seconds: float
) -> tuple[Counter[str], float]:
    """How the calls ended, and the most memory seen meanwhile."""
    crowd, until = Crowd(server.base_url, urls), time.monotonic() + seconds
    everyone = asyncio.gather(*(crowd.caller(until) for _ in range(callers)))
    peak = 0.0
    while not everyone.done():
        peak = max(peak, await asyncio.to_thread(server.resident_mib))
        await asyncio.wait([everyone], timeout=0.25)
    await everyone
    return crowd.endings, peak


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--callers", type=int, default=2000)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--slots", type=int, default=100, help="the plan's concurrency")
    parser.add_argument("--keep-for", type=float, default=10, help="seconds that a page is kept")
    parser.add_argument("--rounds", type=int, default=1, help="repeat, to tell a leak from a level")
    options = parser.parse_args()
    if options.quick:
        options.callers, options.seconds, options.keep_for = 100, 2, 1
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (min(most_files, options.callers + 1000), most_files)
    )

    urls = (f"https://shop{i % HOSTS}.test/item/{i}" for i in count())
    rows, bad = [], 0
    billed = {"double_charged": 0, "over_limit": 0}
    with (
        sandbox(slots=options.slots) as api,
        gateway(api.base_url, keep_for=options.keep_for) as server,
    ):
        for _ in range(options.rounds):
            before = server.resident_mib()
            endings, peak = asyncio.run(load(server, urls, options.callers, options.seconds))
            bill = api.bill()
            # The margin is for the sweep that drops expired pages.
            time.sleep(options.keep_for + 3)
            counts = [endings[name] for name in ("page", "left", "wrong", "failed")]
            counts += [bill[name] - earlier for name, earlier in billed.items()]
            billed = {name: bill[name] for name in billed}
            memory = [f"{mib:.0f} MiB" for mib in (before, peak, server.resident_mib())]
            rows.append([*(f"{number:,}" for number in counts), *memory])
            bad += endings["wrong"] + endings["failed"]
    counted = ["Pages", "Hung up", "Wrong pages", "Failed", "Double charges", "429s"]
    table([*counted, "Memory before", "Peak", "After"], rows)
    if bad:
        raise SystemExit(f"{bad} calls failed or got the wrong page")


if __name__ == "__main__":
    main()
