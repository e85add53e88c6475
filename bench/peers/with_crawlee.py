"""Crawlee's HTTP crawler, with its default HTTP client and session rotation."""

import asyncio
import logging
from datetime import timedelta
from unittest.mock import patch

from crawlee import ConcurrencySettings, Request
from crawlee._utils.public_suffix import PUBLIC_SUFFIX_LIST_SNAPSHOT, PublicSuffixList
from crawlee.crawlers import HttpCrawler, HttpCrawlingContext
from crawlee.storage_clients import MemoryStorageClient

from .job import RETRIES, Job


async def main(job: Job) -> None:
    indexes = {job.api_url(url): index for index, url in enumerate(job.urls)}

    async def save(context: HttpCrawlingContext) -> None:
        job.page(indexes[context.request.url]).write_bytes(await context.http_response.read())

    crawler = HttpCrawler(
        request_handler=save,
        max_request_retries=RETRIES,
        # HttpCrawler passes this on to its base class, though its annotations leave it out.
        navigation_timeout=timedelta(seconds=job.timeout),  # type: ignore[call-arg]
        # Fixed, or it would start lower and scale with the machine's load.
        concurrency_settings=ConcurrencySettings(
            min_concurrency=job.concurrency,
            max_concurrency=job.concurrency,
            desired_concurrency=job.concurrency,
        ),
        # Its faster queue: the default one writes a file for each request.
        storage_client=MemoryStorageClient(),
        configure_logging=False,
    )
    await crawler.run([Request.from_url(url) for url in indexes])


if __name__ == "__main__":
    logging.disable(logging.ERROR)
    # Crawlee has no setting that stops it from downloading the public suffix list.
    bundled = PUBLIC_SUFFIX_LIST_SNAPSHOT.read_text(encoding="utf-8")
    with patch.object(PublicSuffixList, "_download_list", return_value=bundled):
        asyncio.run(main(Job.from_command_line()))
