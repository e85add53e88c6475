"""Tool calls under the policy: waits, failures, cancellation and money."""

import asyncio
import threading

import pytest
from host import SHORT_WAITS, URL, Notices, host, report, scrape, spend, texts, until
from servers import Reply, problem

pytestmark = pytest.mark.anyio


async def cancel(client, call):
    """Returns once the server has read the cancellation, since it reads messages in order."""
    call.cancel()
    await asyncio.wait([call])
    await spend(client)


async def test_a_busy_api_is_waited_out_with_progress(scripted):
    page = Reply(headers={"X-Request-Credits": "5"})
    api, notices = scripted(problem(429, "AUTH006"), problem(503, "RESP009"), page), Notices()
    async with host(api.url) as client:
        result = await client.call_tool("scrape", {"url": URL}, progress_callback=notices)
    assert texts(result) == ["page", "Cost: 5 credits."]
    assert [each["status"] for each in report(result)["tries"]] == [429, 503, 200]
    assert sum("to retry" in message for _, message in notices) == 2
    assert [progress for progress, _ in notices] == list(range(1, len(notices) + 1))


async def test_a_slow_page_sends_progress_too(scripted):
    answer, notices = threading.Event(), Notices()
    async with host(scripted(Reply(until=answer)).url) as client:
        call = asyncio.create_task(client.call_tool("scrape", {"url": URL}, None, notices))
        await until(lambda: notices)
        answer.set()
        assert not (await call).is_error
    assert notices[0] == (1, "Waiting for the page")


async def test_more_calls_than_slots_all_get_their_own_page(sandbox):
    api = sandbox("small-plan")
    urls = api.urls(20)
    async with host(api.url) as client:
        results = await asyncio.gather(*(scrape(client, url=url) for url in urls))
        assert (await spend(client))["credits"] == api.bill()["credits"] == 20
    assert all(f">{url}<" in texts(result)[0] for url, result in zip(urls, results, strict=True))


@pytest.mark.parametrize(
    ("reply", "reason", "tries", "outlook", "cost"),
    [
        (problem(503, "RESP009"), "retries", 3, "later can help", "not charged"),
        (problem(422, "RESP001"), "permanent", 1, "will not help", "not charged"),
        (problem(402, "AUTH004"), "account", 1, "tell the user", "not charged"),
        (problem(404, "RESP002"), "permanent", 1, "no such page", "Cost: 5 credits"),
        (Reply(fault="reset"), "maybe_charged", 1, "pay for it twice", "may have been charged"),
    ],
)
async def test_a_failure_says_what_to_do_and_what_it_cost(
    scripted, reply, reason, tries, outlook, cost
):
    api = scripted(reply)
    async with host(api.url, *SHORT_WAITS) as client:
        result = await scrape(client, js_render=True)
    assert result.is_error
    assert (report(result)["reason"], len(api.seen)) == (reason, tries)
    assert report(result)["retryable"] == (reason == "retries")
    *_, outlook_line, cost_line = texts(result)[0].splitlines()
    assert outlook in outlook_line
    assert cost in cost_line


async def test_no_wait_outlasts_a_hosts_timeout(scripted):
    api = scripted(Reply(503, b'{"code": "RESP009"}', {"Retry-After": "80"}))
    async with host(api.url, "--max-wait", "2m") as client:
        retry, first_try = await scrape(client), await scrape(client)
    assert (report(retry)["reason"], report(first_try)["reason"]) == ("time_limit", "queue_timeout")
    assert len(api.seen) == 1


async def test_cancelling_a_wait_sends_nothing_more(scripted):
    api, notices = scripted(Reply(503, headers={"Retry-After": "3"}), 200), Notices()
    async with host(api.url) as client:
        call = asyncio.create_task(client.call_tool("scrape", {"url": URL}, None, notices))
        await until(lambda: notices)
        await cancel(client, call)
        # This waits out the same pause as the retry would have.
        await scrape(client, url=f"{URL}/next")
        await asyncio.sleep(0.5)
    assert [seen.query["url"] for seen in api.seen] == [URL, f"{URL}/next"]


@pytest.mark.parametrize(
    ("status", "body", "credits"),
    [(200, b"{}", 1), (503, b"", 0), (403, b'{"code": "REQS007"}', 0)],
    ids=["page", "no retry", "no fallback"],
)
async def test_a_cancelled_try_ends_and_counts_at_its_true_cost(scripted, status, body, credits):
    answer = threading.Event()
    api = scripted(Reply(status, body, {"X-Request-Credits": str(credits)}, until=answer))
    async with host(api.url, "--max-credits", "100", *SHORT_WAITS) as client:
        call = asyncio.create_task(client.call_tool("extract", {"url": URL}))
        await until(lambda: api.seen)
        await cancel(client, call)
        assert (await spend(client))["credits_reserved"] == 25
        answer.set()
        while (await spend(client))["credits_reserved"]:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.3)
        assert (await spend(client))["credits_left"] == 100 - credits
    assert len(api.seen) == 1


@pytest.mark.parametrize("has_arrived", [False, True])
async def test_a_cancelled_calls_page_goes_to_the_next_identical_call(scripted, has_arrived):
    answer = threading.Event()
    api = scripted(Reply(200, b"paid for once", until=answer))
    async with host(api.url, "--max-credits", "100", *SHORT_WAITS) as client:
        call = asyncio.create_task(client.call_tool("scrape", {"url": URL}))
        await until(lambda: api.seen)
        await cancel(client, call)
        if has_arrived:
            answer.set()
            while (await spend(client))["credits_reserved"]:
                await asyncio.sleep(0.01)
        again = asyncio.create_task(client.call_tool("scrape", {"url": URL}))
        await spend(client)
        answer.set()
        assert "paid for once" in texts(await again)[0]
    assert len(api.seen) == 1


async def test_the_cap_stops_a_runaway_agent(sandbox):
    api = sandbox("healthy")
    async with host(api.url, "--max-credits", "22") as client:
        calls = (scrape(client, url=url, js_render=True) for url in api.urls(30))
        refused = [result for result in await asyncio.gather(*calls) if result.is_error]
        assert (await spend(client))["credits_left"] == 2
    assert api.bill()["credits"] == 20
    assert [report(result)["reason"] for result in refused] == ["spend_cap"] * 26
    assert "the cap has 2 left" in texts(refused[-1])[0]


async def test_at_the_cap_the_advice_is_a_tier_that_fits_if_one_does(scripted):
    api = scripted()
    async with host(api.url, "--max-credits", "6") as client:
        automatic = texts(await scrape(client))[0]
        assert not (await scrape(client, js_render=True)).is_error
        needs_a_browser = texts(await scrape(client, wait=5))[0]
        assert not (await scrape(client, mode_auto=False)).is_error
        spent = texts(await scrape(client))[0]
    assert "can cost 25 credits, and the cap has 6 left" in automatic
    assert "mode_auto=false, without js_render or premium_proxy (1 credit)" in automatic
    assert "js_render=true, without premium_proxy (5 credits)." in automatic
    assert "raise" not in automatic.lower()
    assert "only the user can raise" in needs_a_browser
    assert "only the user can raise the cap, with --max-credits" in spent


async def park(client, api, name):
    """Has the site give a page and then fail, until it is parked. Returns a call that waits."""
    assert not (await scrape(client)).is_error
    api.script = (problem(504, "CTX0002"),)
    for number in range(3):
        await scrape(client, url=f"{URL}/{number}")
    notices = Notices()
    call = asyncio.create_task(client.call_tool("scrape", {"url": f"{URL}/{name}"}, None, notices))
    await until(lambda: call.done() or any("keeps failing" in words for _, words in notices))
    assert not call.done()
    return call


QUICK_TO_PARK = ("--retries", "0", "--set", "breaker.window=3")


async def test_a_call_waits_out_a_park_and_says_so(scripted):
    api = scripted()
    async with host(api.url, *QUICK_TO_PARK) as client:
        call = await park(client, api, "patient")
        api.script = (200,)
        assert texts(await call)[0] == "page"


async def test_a_call_waits_for_a_park_no_longer_than_its_time_limit(scripted):
    api = scripted()
    async with host(api.url, *QUICK_TO_PARK, "--time-limit", "4s") as client:
        result = await asyncio.wait_for(await park(client, api, "patient"), 15)
    assert (result.is_error, report(result)["retryable"]) == (True, True)


async def test_a_call_that_waits_for_a_park_can_be_cancelled(scripted):
    api = scripted()
    async with host(api.url, *QUICK_TO_PARK) as client:
        await cancel(client, await park(client, api, "cancelled"))
        api.script, before = (200,), len(api.seen)
        assert not (await scrape(client, url=f"{URL}/next")).is_error
        await asyncio.sleep(0.5)
    assert [seen.query["url"] for seen in api.seen[before:]] == [f"{URL}/next"]


async def test_a_page_from_the_cache_is_free_and_says_how_old_it_is(scripted, tmp_path):
    api = scripted()
    async with host(api.url, "--cache", str(tmp_path)) as client:
        await scrape(client)
    async with host(api.url, "--cache", str(tmp_path), "--offline") as client:
        hit, miss = await scrape(client), await scrape(client, js_render=True)
    assert (texts(hit)[0], report(hit)["cached"], len(api.seen)) == ("page", True, 1)
    assert "The page is from the cache" in texts(hit)[1]
    assert (miss.is_error, report(miss)["reason"]) == (True, "offline")
