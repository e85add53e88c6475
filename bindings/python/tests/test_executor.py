import asyncio

from retrywise import Policy
from retrywise._executor import Executor


def test_a_waiting_fetch_is_woken_when_the_slot_is_freed_in_any_way():
    executor, sent = Executor("direct", Policy(concurrency=1)), []
    fetches = [executor.fetch("GET", "http://a.test/") for _ in range(4)]

    async def main():
        answers = [asyncio.Future() for _ in fetches]

        async def run(at):
            async def send(_):
                sent.append(at)
                return fetches[at].answered(await answers[at], {})

            await fetches[at].run_async(send)

        tasks = [asyncio.create_task(run(at)) for at in range(4)]
        frees = [
            lambda: answers[0].set_result(200),
            tasks[1].cancel,
            lambda: answers[2].set_exception(ZeroDivisionError()),
            lambda: answers[3].set_result(200),
        ]
        for at, free in enumerate(frees):
            await asyncio.sleep(0.01)
            assert sent == list(range(at + 1))
            free()
        await asyncio.gather(*tasks, return_exceptions=True)

    asyncio.run(main())
    assert fetches[1].report().reason == "maybe_charged"
