"""The official package. It has no cache, and leaves the tier to the API's `mode=auto`."""

import asyncio

from zenrows import ZenRowsClient

from .day import AUTO, CONCURRENCY, PARAMS, PEER_RETRIES, TIMEOUT, Day, is_real


async def main(day: Day) -> None:
    async def save(url: str) -> None:
        response = await client.fetch_async(url, PARAMS | AUTO, timeout=TIMEOUT)
        if is_real(response.content):
            day.page(url).write_bytes(response.content)

    with ZenRowsClient(day.key, PEER_RETRIES, CONCURRENCY, base_url=day.base_url) as client:
        await asyncio.gather(*map(save, day.urls))


if __name__ == "__main__":
    asyncio.run(main(Day.from_command_line()))
