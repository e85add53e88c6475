"""A stand-in for ZenRows in front of the shops, which keeps its own bill."""

from __future__ import annotations

import socket
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime, time, timezone
from email.utils import format_datetime
from urllib.parse import urlsplit

from aiohttp import web

from .clock import Clock
from .pages import page
from .task import BLOCKED, SLOTS, TIERS, date_of
from .world import World

ERROR_CODES = {404: "RESP002", BLOCKED: "RESP001"}


def start_of(night: int) -> datetime:
    return datetime.combine(date_of(night), time(2), timezone.utc)


class Api:
    def __init__(self, world: World, quiet: float) -> None:
        self.world, self._quiet = world, quiet
        self.begin(0)

    def begin(self, night: int) -> None:
        self.night = night
        self.credits: Counter[str] = Counter()
        """Tonight's, by host."""
        self.clock = Clock(self._quiet)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """Gives the base URL."""
        runner = web.ServerRunner(web.Server(self._answer, access_log=None))
        await runner.setup()
        listener = socket.create_server(("127.0.0.1", 0))
        await web.SockSite(runner, listener).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1/"
        finally:
            await runner.cleanup()

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        url = request.query["url"]
        asked = [request.query.get(name) == "true" for name in ("js_render", "premium_proxy")]
        tier = next(tier for tier in TIERS if [tier.js_render, tier.premium_proxy] == asked)
        await self.clock.take(tier.seconds)
        status, body, media_type, redirected_to = page(self.world, self.night, url, tier)
        credits = 0 if status == BLOCKED else tier.credits
        self.credits[urlsplit(url).netloc] += credits
        headers = {
            "Date": format_datetime(start_of(self.night), usegmt=True),
            "Concurrency-Limit": str(SLOTS),
            "Concurrency-Remaining": str(max(0, self.clock.free_slots)),
            "X-Request-Credits": str(credits),
            "Zr-Final-Url": redirected_to or url,
        }
        if status in ERROR_CODES:
            body = f'{{"code": "{ERROR_CODES[status]}", "status": {status}}}'
            media_type = "application/problem+json"
        return web.Response(status=status, text=body, content_type=media_type, headers=headers)
