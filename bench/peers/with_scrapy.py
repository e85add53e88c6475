"""Scrapy with its stock retry middleware."""

from collections.abc import AsyncIterator

from scrapy import Request, Spider
from scrapy.crawler import CrawlerProcess
from scrapy.http import Response

from .job import RETRIES, Job
from .scrapy_settings import LOOPBACK_ONLY


class Saver(Spider):
    name = "saver"
    job: Job

    async def start(self) -> AsyncIterator[Request]:
        for index, url in enumerate(self.job.urls):
            yield Request(self.job.api_url(url), self.save, cb_kwargs={"index": index})

    def save(self, response: Response, index: int) -> None:
        self.job.page(index).write_bytes(response.body)


def main(job: Job) -> None:
    process = CrawlerProcess(
        {
            "RETRY_TIMES": RETRIES,
            "DOWNLOAD_TIMEOUT": job.timeout,
            "CONCURRENT_REQUESTS": job.concurrency,
            # Every request goes to the API's one domain.
            "CONCURRENT_REQUESTS_PER_DOMAIN": job.concurrency,
            "DOWNLOAD_DELAY": 0,
            "LOG_LEVEL": "CRITICAL",
            **LOOPBACK_ONLY,
        }
    )
    process.crawl(Saver, job=job)
    process.start()


if __name__ == "__main__":
    main(Job.from_command_line())
