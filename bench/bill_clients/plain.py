"""Threads that ask once for each URL, and leave all the rest to a gateway."""

from concurrent.futures import ThreadPoolExecutor

import requests
from requests.adapters import HTTPAdapter

from .day import CONCURRENCY, TIMEOUT, Day


def main(day: Day) -> None:
    session = requests.Session()
    session.mount(day.base_url, HTTPAdapter(pool_maxsize=CONCURRENCY))

    def save(url: str) -> None:
        response = session.get(day.api_url(url, {}), timeout=TIMEOUT)
        day.page(url).write_bytes(response.content)

    with ThreadPoolExecutor(CONCURRENCY) as pool:
        list(pool.map(save, day.urls))


if __name__ == "__main__":
    main(Day.from_command_line())
