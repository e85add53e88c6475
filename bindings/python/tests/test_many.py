"""`fetch_many`, blocking and async, on real sockets. Its rules are tested in the core."""

import asyncio
import itertools
import threading
from contextlib import aclosing, closing
from unittest import mock

import pytest
import requests
from retrywise import InvalidRequest, Policy, PolicyError, ZenRowsClient
from servers import FORTY_HOSTS, KEY, PACED, Reply, accounts, paced_turns, problem

PAGE = "https://shop.test/page"
QUICK = Policy(base="4ms", floor="1ms")


@pytest.fixture(params=["blocking", "async"])
def many(request):
    """Collects the results, or the first `most`, into `got`."""

    def collect(client, urls, *args, most=None, got=None, **kwargs):
        got = [] if got is None else got

        async def gather():
            async with aclosing(client.fetch_many_async(urls, *args, **kwargs)) as results:
                async for result in results:
                    got.append(result)
                    if len(got) == most:
                        break

        if request.param == "async":
            asyncio.run(gather())
        else:
            with closing(client.fetch_many(urls, *args, **kwargs)) as results:
                for result in itertools.islice(results, most):
                    got.append(result)
        return got

    return collect


def client_of(api, *preset, **settings):
    return ZenRowsClient(KEY, base_url=api.url, policy=Policy(*preset, **settings).over(QUICK))


def test_each_url_gets_one_result_and_is_bought_once(serve, many):
    replies = {"gone": problem(404, "RESP002"), "cut": Reply(fault="reset"), "page": 200}
    api = serve(lambda seen: replies[seen.query["url"].rpartition("/")[2]])
    urls = [PAGE, f"{PAGE}/gone", f"{PAGE}/cut", PAGE, "no url"]
    results = many(client_of(api), urls, {"js_render": True})
    by_reason = {it.report and it.report.reason: it for it in results}
    assert sorted(it.url for it in results) == sorted(urls)
    assert [it.response.text for it in results if it.ok] == ["page"]
    assert by_reason["permanent"].response.status_code == 404
    assert isinstance(by_reason["maybe_charged"].error, requests.ConnectionError)
    assert by_reason["duplicate"].report.tries == ()
    assert isinstance(by_reason[None].error, InvalidRequest)
    assert [it.query["js_render"] for it in api.seen] == ["true"] * 3


def test_a_later_pass_gets_the_page(serve, many):
    [result] = many(client_of(serve(503, 503, 200), retries=1), [PAGE])
    assert [it.status for it in result.report.tries] == [503, 503, 200]
    [result] = many(client_of(serve(503, 503, 200), retries=1), [PAGE], passes=1)
    assert (result.ok, result.response.status_code, result.report.reason) == (False, 503, "retries")


def test_a_dead_host_is_given_up_on_while_the_other_goes_on(serve, many):
    api = serve(lambda seen: 504 if "dead" in seen.query["url"] else 200)
    urls = [f"https://{host}.test/{n}" for host in ("dead", "live") for n in range(100)]
    results = many(client_of(api, "pay-per-success"), urls, patience=1, passes=2)
    assert (len(results), {it.url for it in results if it.ok}) == (200, set(urls[100:]))
    assert results[-1].report.reason == "parked"
    assert len(api.seen) < 200


@pytest.mark.parametrize("kind", [list, tuple, iter])
def test_a_paced_host_listed_last_is_started_first_unless_the_input_is_lazy(serve, many, kind):
    api = serve(Reply(delay=0.05))
    results = many(client_of(api, hosts=PACED, concurrency=4), kind(FORTY_HOSTS))
    assert [result.ok for result in results] == [True] * len(FORTY_HOSTS)
    assert paced_turns(api)[0] > 110 if kind is iter else paced_turns(api)[0] < 20


def test_past_the_spend_cap_the_rest_end_unsent(serve, many):
    api = serve()
    results = many(client_of(api, max_credits=3), (f"{PAGE}/{n}" for n in range(50)))
    assert sorted(it.report.reason for it in results) == ["spend_cap"] * 47 + ["success"] * 3
    assert len(api.seen) == 3


def test_it_fails_over_and_runs_the_sessions_hooks_once_a_url(serve, many):
    main, spare, hooked = serve(problem(402, "AUTH004")), serve(200), []
    client = ZenRowsClient(KEY, policy=Policy.from_toml(accounts(main, spare)))
    client.requests_session.hooks["response"].append(lambda it, **_: hooked.append(it.report.route))
    assert all(it.ok for it in many(client, [f"{PAGE}/{n}" for n in range(10)]))
    assert hooked == ["spare"] * 10


def test_an_endless_input_is_read_lazily_on_the_callers_thread(serve, many):
    api, readers = serve(Reply(delay=0.02)), []

    def urls():
        for n in itertools.count():
            readers.append(threading.current_thread())
            yield f"{PAGE}/{n}"

    with client_of(api, concurrency=2) as client:
        assert len(many(client, urls(), most=10)) == 10
    usage = client.usage()
    assert set(readers) == {threading.current_thread()}
    assert len(api.seen) <= len(readers) <= 16
    assert (usage.credits, usage.credits_uncertain, usage.in_flight) == (len(api.seen), 0, 0)


def test_an_input_that_raises_loses_no_page(serve, many):
    def urls():
        yield PAGE
        raise OSError("the list is unreadable")

    got = []
    with pytest.raises(OSError, match="unreadable"):
        many(client_of(serve(Reply(delay=0.05))), urls(), got=got)
    assert [it.ok for it in got] == [True]


def test_an_async_input_may_wait_for_a_result(serve):
    async def crawl():
        frontier, found = asyncio.Queue(), []
        frontier.put_nowait(PAGE)

        async def urls():
            while url := await frontier.get():
                yield url

        async for result in client_of(serve()).fetch_many_async(urls()):
            found.append(result.url)
            frontier.put_nowait(f"{result.url}/next" if len(found) < 3 else None)
        return found

    assert asyncio.run(crawl()) == [PAGE, f"{PAGE}/next", f"{PAGE}/next/next"]


def test_a_patched_session_sees_each_call_and_may_answer_it(serve, many):
    api, canned = serve(503, 200), requests.Response()
    canned.status_code = 200
    with mock.patch.object(requests.Session, "request", return_value=canned):
        [result] = many(client_of(api), [PAGE])
    assert (result.ok, result.response, api.seen) == (True, canned, [])

    send = requests.Session.send
    with mock.patch.object(requests.Session, "send", autospec=True, side_effect=send) as tracer:
        [result] = many(client_of(api), [PAGE])
    assert (result.ok, len(result.report.tries), tracer.call_count) == (True, 2, 2)


def test_bad_arguments_are_refused_at_once(serve):
    client = client_of(serve())
    with pytest.raises(TypeError, match="for one URL, use fetch"):
        client.fetch_many(PAGE)
    for name, value in ("passes", 0), ("patience", "soon"):
        with pytest.raises(PolicyError, match=name):
            client.fetch_many([PAGE], **{name: value})


def test_the_pages_of_a_loop_that_was_left_go_to_the_next_requests(serve, many):
    api = serve(Reply(delay=0.05))
    client, urls = client_of(api, concurrency=10), [f"{PAGE}/{n}" for n in range(60)]
    got = {result.url for result in many(client, urls, most=15)}
    first, *rest = [url for url in urls if url not in got]
    assert client.fetch(first).text == "page"
    assert [result.response.text for result in many(client, rest)] == ["page"] * 44
    assert len(api.seen) == 60
