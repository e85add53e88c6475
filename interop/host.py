"""`retrywise mcp` under the official MCP client."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.types import CallToolResult
from servers import BINARY, KEY

URL = "https://shop.test/item"
VENDORS = ("ZENROWS", "SCRAPERAPI", "SCRAPINGBEE", "SCRAPEDO", "ZYTE")
KEYS = {f"{name}_API_KEY": KEY for name in VENDORS}
SHORT_WAITS = ("--max-wait", "50ms")


@asynccontextmanager
async def host(base_url: str | None, *flags: str, mode: str = "auto") -> AsyncIterator[Client]:
    arguments = ["mcp", *(["--base-url", base_url] if base_url else []), *flags]
    server = StdioServerParameters(command=str(BINARY), args=arguments, env=KEYS)
    with tempfile.TemporaryFile("w+") as stderr:
        async with Client(stdio_client(server, stderr), mode=mode) as client:
            yield client
        stderr.seek(0)
        assert KEY not in stderr.read()


async def scrape(client: Client, **arguments: object) -> CallToolResult:
    return await client.call_tool("scrape", {"url": URL, **arguments})


async def parts(client: Client, first: CallToolResult) -> list[CallToolResult]:
    """A result, and every later part of its page."""
    results = [first]
    while cursor := (results[-1].meta or {}).get("retrywise/cursor"):
        results.append(await client.call_tool("read_more", {"cursor": cursor}))
    return results


async def spend(client: Client) -> Any:
    return (await client.call_tool("spend")).structured_content


def texts(result: CallToolResult) -> list[str]:
    return [block.text for block in result.content if block.type == "text"]


def report(result: CallToolResult) -> Any:
    assert result.meta
    return result.meta["retrywise/report"]


async def until(holds: Callable[[], object]) -> None:
    while not holds():
        await asyncio.sleep(0.01)


class Notices(list[tuple[float, str]]):
    """A progress callback that keeps what it hears."""

    async def __call__(self, progress: float, total: float | None, message: str | None) -> None:
        self.append((progress, message or ""))
