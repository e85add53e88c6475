import asyncio
import io
import logging
import os
import pickle
import signal
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from requests.adapters import HTTPAdapter
from retrywise import InvalidRequest, NotSent, Policy, ZenRowsClient, is_no_data_extracted
from servers import KEY, Reply, problem

PAGE = "https://shop.test/a?b=c%20d"
LONG_WAIT = Reply(503, headers={"Retry-After": "30"})
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def client_of(server, **arguments):
    return ZenRowsClient(KEY, base_url=server.url, **{"retry_max_wait": 0.002, **arguments})


async def until(condition):
    for _ in range(3000):
        if condition():
            return
        await asyncio.sleep(0.01)
    pytest.fail("it never happened")


def in_a_child(work):
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(20)
            os.write(writer, pickle.dumps(work()))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        result = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(result)


def test_an_error_status_is_a_real_response(serve):
    response = client_of(serve(problem(422, "no_data_extracted"))).extract(PAGE)
    assert type(response) is requests.Response
    assert response.json() == {"code": "no_data_extracted"}
    assert is_no_data_extracted(response)
    assert response.report.to_dict()["tries"][0]["status"] == 422


def test_parameters_and_headers_go_as_the_api_wants_them(serve, monkeypatch):
    server = serve()
    monkeypatch.setenv("ZENROWS_SCRAPER_BASE_URL", server.url)
    client = ZenRowsClient(KEY)
    assert client.api_url == server.url
    params = {"js_render": True, "wait": None, "css_extractor": {"a": "b"}, "url": "ignored"}
    client.post(PAGE, params, {"Referer": "r"}, json={"n": 1})
    (seen,) = server.seen
    assert seen.query == {
        "apikey": KEY,
        "url": PAGE,
        "js_render": "true",
        "css_extractor": '{"a": "b"}',
        "custom_headers": "true",
    }
    assert set(seen.headers) == {"Host", "Referer", "Content-Length", "Content-Type"}
    assert seen.body == b'{"n": 1}'


def test_a_new_address_or_key_takes_effect(serve):
    client, other = client_of(serve()), serve()
    client.api_url, client.apikey = other.url, "another"
    client.get(PAGE)
    assert other.seen[0].query["apikey"] == "another"


def test_a_proxy_set_between_calls_is_used(serve):
    server, proxy = serve(), serve()
    client = client_of(server)
    client.get(PAGE)
    client.requests_session.proxies["http"] = proxy.url
    client.get(PAGE)
    assert proxy.seen[0].path == server.url + server.seen[0].path[1:]


def test_a_code_that_repeats_a_secret_is_dropped(serve):
    client = client_of(
        serve(problem(404, KEY), problem(404, "hush-cookie"), problem(404, "RESP002"))
    )
    reports = [client.get(PAGE, headers={"Cookie": "id=hush-cookie"}).report for _ in range(3)]
    assert [report.tries[0].code for report in reports] == [None, None, "RESP002"]


def test_extract_can_go_without_fallback_and_stealth(serve):
    server = serve(problem(403, "REQS007"))
    client_of(server).extract(PAGE, fallback_to_autoparse=False, adaptive_stealth=False)
    assert [seen.query for seen in server.seen] == [{"apikey": KEY, "url": PAGE, "extract": "auto"}]


def test_the_session_has_one_retry_layer(serve):
    server = serve(503)
    client = client_of(server)
    client.requests_session.mount("http://", HTTPAdapter(max_retries=5))
    client.get(PAGE)
    response = client.requests_session.get(server.url, params={"apikey": KEY, "url": PAGE})
    assert [seen.query for seen in server.seen] == [{"apikey": KEY, "url": PAGE}] * 6
    assert KEY not in response.url


@pytest.mark.parametrize("reply", [Reply(delay=30), Reply(fault="stall")])
def test_a_read_timeout_is_raised_as_one_and_not_retried(serve, reply):
    with pytest.raises(requests.exceptions.ReadTimeout) as raised:
        client_of(serve(reply)).get(PAGE, timeout=(30, 0.2))
    assert (raised.value.report.reason, len(raised.value.report.tries)) == ("maybe_charged", 1)


def test_a_failure_carries_the_answer_before_it(serve):
    with pytest.raises(requests.ConnectionError) as raised:
        client_of(serve(503, Reply(fault="reset"))).get(PAGE)
    assert raised.value.response.status_code == 503


def test_a_call_that_ends_unsent_raises_a_requests_exception(serve):
    client = client_of(serve(), policy=Policy("pay-per-success", max_credits=1))
    client.get(PAGE)
    with pytest.raises(requests.RequestException, match="spend cap") as raised:
        client.get(PAGE)
    assert isinstance(raised.value, NotSent)
    assert pickle.loads(pickle.dumps(raised.value)).report.reason == "spend_cap"
    assert client.usage().credits == 1


def test_a_bad_url_is_refused_unsent(serve):
    with pytest.raises(InvalidRequest, match="no scheme") as raised:
        client_of(serve()).get("shop.test")
    assert isinstance(raised.value, requests.RequestException)


def test_a_file_is_rewound_and_a_generator_is_sent_once(serve):
    server = serve(503)
    client = client_of(server, retries=1)
    client.put(PAGE, data=io.BytesIO(b"file"))
    client.put(PAGE, data=iter([b"once"]))
    assert [seen.body for seen in server.seen] == [b"file", b"file", b"once"]


@pytest.mark.parametrize(
    "reply",
    [
        Reply(),
        Reply(401, f"{KEY} is wrong".encode()),
        Reply(302, headers={"Location": f"/elsewhere?apikey={KEY}"}),
        Reply(headers={"Bad Header\r\nstray": "line"}),
        Reply(fault="reset"),
        Reply(fault="cut"),
        Reply(delay=30),
        None,
    ],
)
def test_the_key_is_shown_nowhere(serve, closed_port, caplog, reply):
    caplog.set_level(logging.DEBUG)
    client = ZenRowsClient(KEY, 0, base_url=serve(reply).url if reply else closed_port)
    shown = [client, client.requests_session.adapters]
    try:
        response = client.get(PAGE, timeout=1, allow_redirects=True)
        assert response.history == []
        shown += [vars(response), vars(response.request), response.raw.geturl()]
        response.raise_for_status()
    except requests.RequestException as error:
        shown += [error, traceback.format_exc(), error.request.url]
    assert "urllib3" in caplog.text
    assert KEY not in repr(shown) + caplog.text


def test_threads_share_the_slots(sandbox):
    api = sandbox("flaky", "--slots", "3", "--latency", "5ms")
    with client_of(api, retries=9, concurrency=3) as client, ThreadPoolExecutor(8) as pool:
        assert all(response.ok for response in pool.map(client.get, api.urls(40)))
    bill = api.bill()
    assert (bill["credits"], bill["over_limit"], client.usage().credits) == (40, 0, 40)


def test_an_async_wait_holds_no_thread_or_slot(serve):
    server = serve(lambda seen: LONG_WAIT if "busy" in seen.path else 200)
    client = client_of(server, concurrency=1, retry_max_wait=30)
    client.executor = ThreadPoolExecutor(1)

    async def main():
        busy = [asyncio.create_task(client.get_async("https://busy.test/")) for _ in range(5)]
        await until(lambda: len(server.seen) == 5)
        assert (await asyncio.wait_for(client.get_async(PAGE), 20)).ok
        assert not any(task.done() for task in busy)

    asyncio.run(main())


def test_a_cancelled_try_keeps_its_slot_until_it_ends(serve):
    server = serve(Reply(until=(answer := threading.Event())))
    client = client_of(server, concurrency=1)

    async def main():
        tasks = [asyncio.create_task(client.get_async(PAGE)) for _ in range(2)]
        await until(lambda: server.seen)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        assert (client.usage().in_flight, client.usage().waiting) == (1, 0)
        answer.set()
        await until(lambda: client.usage().in_flight == 0)

    asyncio.run(main())
    assert (len(server.seen), client.usage().credits) == (1, 1)


def test_a_cancelled_trys_page_goes_once_to_the_same_request(serve):
    server = serve(Reply(body=b"paid", until=(answer := threading.Event())), 200)
    client = client_of(server)

    async def main():
        first = asyncio.create_task(client.post_async(PAGE, data="a"))
        await until(lambda: server.seen)
        first.cancel()
        other = await client.post_async(PAGE, data="b")
        asyncio.get_running_loop().call_later(0.1, answer.set)
        return [other.text] + [(await client.post_async(PAGE, data="a")).text for _ in range(2)]

    assert asyncio.run(main()) == ["page", "paid", "page"]
    assert len(server.seen) == 3


def test_hooks_run_once_for_an_async_call(serve):
    statuses = []
    hooks = {"response": lambda response, **_: statuses.append(response.status_code)}
    asyncio.run(client_of(serve(503, 200)).get_async(PAGE, hooks=hooks))
    assert statuses == [200]


@forks
def test_ctrl_c_interrupts_a_wait(serve):
    def busy(_):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        return LONG_WAIT

    server = serve(busy)
    client = client_of(server, retry_max_wait=30)
    # A test run in the background of a shell starts with SIGINT ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        client.get(PAGE)
    signal.signal(signal.SIGINT, before)
    assert (len(server.seen), client.usage().in_flight) == (1, 0)


@forks
def test_forked_workers_draw_different_waits(serve):
    client = client_of(serve(503), retry_max_wait=0.02, policy=Policy(floor=0))

    def waits():
        return tuple(each.wait for each in client.get(PAGE).report.tries)

    assert len({waits(), in_a_child(waits), in_a_child(waits)}) == 3


@forks
def test_a_child_inherits_no_slot_thread_or_connection(serve):
    server = serve(200, Reply(until=(answer := threading.Event())), 200)
    client = client_of(server, concurrency=1)
    asyncio.run(client.get_async(PAGE))

    def in_the_child():
        pools = len(client.requests_session.get_adapter(server.url).poolmanager.pools)
        return pools, asyncio.run(client.get_async(PAGE)).status_code, client.usage().credits

    with ThreadPoolExecutor(1) as pool:
        pool.submit(client.get, PAGE)
        asyncio.run(until(lambda: len(server.seen) == 2))
        try:
            assert in_a_child(in_the_child) == (0, 200, 2)
        finally:
            answer.set()


def test_an_argument_that_is_given_wins_over_the_policy(serve):
    api, policy = serve(), Policy(retries=5)
    assert client_of(api, policy=policy).retries == 5
    assert client_of(api, policy=policy, retries=2).retries == 2


def test_a_key_keeps_its_spend_while_another_is_in_use(serve):
    client = client_of(serve(), policy=Policy(max_credits=1))
    for key in (KEY, "another"):
        client.apikey = key
        client.get(PAGE)
    client.apikey = KEY
    with pytest.raises(NotSent):
        client.get(PAGE)


def test_the_session_sends_another_route_once_and_as_it_is(serve):
    api = serve(503)
    response = client_of(api).requests_session.get(f"{api.url}subscriptions/self?a=b")
    assert (response.status_code, [it.path for it in api.seen]) == (
        503,
        ["/subscriptions/self?a=b"],
    )
