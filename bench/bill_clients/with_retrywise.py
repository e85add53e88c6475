"""Our Python client, with routes, a page check and the cache."""

from retrywise import Policy, ZenRowsClient

from .day import CONCURRENCY, PAGE_TEXT, PARAMS, TIMEOUT, Day


def main(day: Day) -> None:
    policy = Policy(
        "pay-per-success",
        escalate=True,
        expect_text=[PAGE_TEXT],
        cache=str(day.cache),
        concurrency=CONCURRENCY,
        timeout=TIMEOUT,
    )
    with ZenRowsClient(day.key, base_url=day.base_url, policy=policy) as client:
        for result in client.fetch_many(day.urls, PARAMS):
            if result.response is not None:
                day.page(result.url).write_bytes(result.response.content)


if __name__ == "__main__":
    main(Day.from_command_line())
