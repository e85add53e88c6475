"""A careful user's own loop: it checks each page, climbs the tiers, and skips what it has on disk.

With `--remember`, each URL starts at the tier that its host last needed, today or yesterday.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter
from tenacity import (
    RetryCallState,
    RetryError,
    retry,
    retry_if_exception_type,
    retry_if_result,
    stop_after_attempt,
    wait_random_exponential,
)

from .day import (
    BLOCKED,
    CONCURRENCY,
    PEER_RETRIES,
    TIERS,
    TIMEOUT,
    TRANSIENT,
    Day,
    host_of,
    is_real,
)

backoff = wait_random_exponential(multiplier=1, max=30)


def retry_after_or_backoff(state: RetryCallState) -> float:
    answered = state.outcome and not state.outcome.failed and state.outcome.result().headers
    asked = answered.get("Retry-After", "") if answered else ""
    return int(asked) if asked.isdigit() else backoff(state)


@retry(
    # Not after a read timeout, which may have been charged.
    retry=retry_if_exception_type(requests.ConnectionError)
    | retry_if_result(lambda response: response.status_code in TRANSIENT),
    wait=retry_after_or_backoff,
    stop=stop_after_attempt(1 + PEER_RETRIES),
)
def get(session: requests.Session, url: str) -> requests.Response:
    return session.get(url, timeout=TIMEOUT)


def main(day: Day, remembers: bool) -> None:
    session = requests.Session()
    session.mount(day.base_url, HTTPAdapter(pool_maxsize=CONCURRENCY))
    memory = Path(day.folder, "tiers.json")
    first_tier: dict[str, int] = json.loads(memory.read_text()) if memory.exists() else {}

    def save(url: str) -> None:
        for tier in range(first_tier.get(host_of(url), 0), len(TIERS)):
            try:
                response = get(session, day.api_url(url, TIERS[tier]))
            except (RetryError, requests.RequestException):
                return
            if is_real(response.content):
                day.page(url).write_bytes(response.content)
                if remembers:
                    first_tier[host_of(url)] = tier
                return
            if response.status_code not in (200, BLOCKED):
                return

    with ThreadPoolExecutor(CONCURRENCY) as pool:
        list(pool.map(save, [url for url in day.urls if not day.page(url).exists()]))
    memory.write_text(json.dumps(first_tier))


if __name__ == "__main__":
    main(Day.from_command_line(), remembers="--remember" in sys.argv)
