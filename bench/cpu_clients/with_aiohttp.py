"""Takes a list's file, a folder, a base URL and a number of slots."""

import asyncio
import os
import sys
from pathlib import Path

import aiohttp


async def main(listing: str, folder: str, base_url: str, slots: str) -> None:
    urls, key = enumerate(Path(listing).read_text().split()), os.environ["ZENROWS_API_KEY"]

    async def work() -> int:
        pages = 0
        for number, url in urls:
            async with session.get(base_url, params={"apikey": key, "url": url}) as response:
                Path(folder, f"{number}.html").write_bytes(await response.read())
                pages += response.ok
        return pages

    async with aiohttp.ClientSession() as session:
        print(sum(await asyncio.gather(*(work() for _ in range(int(slots))))))


asyncio.run(main(*sys.argv[1:]))
