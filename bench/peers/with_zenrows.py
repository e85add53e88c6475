"""The official package, used as in the "Concurrency" section of its README."""

import asyncio
from contextlib import suppress

from requests import RequestException
from zenrows import ZenRowsClient

from .job import RETRIES, Job


async def main(job: Job) -> None:
    async def fetch(index: int, url: str) -> None:
        with suppress(RequestException):
            response = await client.fetch_async(url, timeout=job.timeout)
            if response.ok:
                job.page(index).write_bytes(response.content)

    with ZenRowsClient(job.key, RETRIES, job.concurrency, base_url=job.base_url) as client:
        await asyncio.gather(*(fetch(index, url) for index, url in enumerate(job.urls)))


if __name__ == "__main__":
    asyncio.run(main(Job.from_command_line()))
