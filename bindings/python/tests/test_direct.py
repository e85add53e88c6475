"""The requests adapter and the httpx transports, beyond the conformance cases."""

import asyncio
import gzip
import pickle
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import requests
import trio
from retrywise import NotSent, Policy, PolicyError, report_of
from retrywise.httpx import AsyncRetryTransport, RetryTransport
from retrywise.requests import RetryAdapter
from servers import Outage, Reply, exits, serving_tls

QUICK = Policy(max_wait="2ms")


def session_with(policy):
    session, adapter = requests.Session(), RetryAdapter(policy.over(QUICK))
    session.mount("http://", adapter)
    session.mount("https://", adapter)
    return session


def with_requests(url, policy=QUICK, body=None, proxy=None, ca=None):
    options = {"proxies": {"all": proxy} if proxy else None, "verify": ca or True}
    return session_with(policy).put(url, data=body and iter(body), **options)


def httpx_options(proxy, ca):
    return {"proxy": proxy, "verify": ssl.create_default_context(cafile=ca) if ca else True}


def with_httpx(url, policy=QUICK, body=None, proxy=None, ca=None):
    transport = RetryTransport(policy.over(QUICK), **httpx_options(proxy, ca))
    with httpx.Client(transport=transport, follow_redirects=True) as client:
        return client.put(url, content=body and iter(body))


def with_async_httpx(url, policy=QUICK, body=None, proxy=None, ca=None):
    async def chunks():
        for chunk in body:
            yield chunk

    async def main():
        transport = AsyncRetryTransport(policy.over(QUICK), **httpx_options(proxy, ca))
        async with httpx.AsyncClient(transport=transport, follow_redirects=True) as client:
            return await client.put(url, content=body and chunks())

    return asyncio.run(main())


@pytest.fixture(params=[with_requests, with_httpx, with_async_httpx])
def put(request):
    return request.param


def threads_with_requests(batches, workers, policy, proxy=None):
    session = requests.Session()
    session.mount("http://", RetryAdapter(policy))
    session.proxies = {"all": proxy} if proxy else {}
    with ThreadPoolExecutor(workers) as pool:
        return [it.status_code for urls in batches for it in pool.map(session.get, urls)]


def threads_with_httpx(batches, workers, policy, proxy=None):
    client = httpx.Client(transport=RetryTransport(policy, proxy=proxy))
    with client, ThreadPoolExecutor(workers) as pool:
        return [it.status_code for urls in batches for it in pool.map(client.get, urls)]


def tasks_with_httpx(batches, workers, policy, proxy=None):
    async def main():
        room = asyncio.Semaphore(workers)

        async def get(url):
            async with room:
                return (await client.get(url)).status_code

        async with httpx.AsyncClient(transport=AsyncRetryTransport(policy, proxy=proxy)) as client:
            return [it for urls in batches for it in await asyncio.gather(*map(get, urls))]

    return asyncio.run(main())


@pytest.fixture(params=[threads_with_requests, threads_with_httpx, tasks_with_httpx])
def get_all(request):
    return request.param


def failures(put, *args, **kwargs):
    with pytest.raises((requests.RequestException, httpx.TransportError)) as raised:
        put(*args, **kwargs)
    return [each.failure for each in report_of(raised.value).tries]


@pytest.mark.parametrize("workers", [4, 8, 20])
def test_an_outage_costs_no_page(get_all, serve, workers):
    site, started = serve(Outage()), time.monotonic()
    statuses = get_all([[f"{site.url}{n}" for n in range(Outage.PAGES)]], workers, None)
    print(
        f"{statuses.count(200)} pages, {len(site.seen)} tries, {time.monotonic() - started:.0f} s"
    )
    assert statuses == [200] * Outage.PAGES


@pytest.mark.parametrize("status", [429, 503])
def test_a_retry_takes_a_new_connection_though_others_are_idle(get_all, serve, status):
    def blocked_later(seen):
        return status if seen.path.endswith("later") and seen.connection < 4 else Reply(delay=0.3)

    site, proxy = serve(), serve(blocked_later)
    assert get_all([[site.url] * 4, [f"{site.url}later"]], 4, QUICK, proxy.url) == [200] * 5
    assert (len(proxy.seen), proxy.seen[-1].connection) == (6, 4)


def test_a_blocked_exit_carries_no_other_call(get_all, serve):
    site, proxy = serve(), serve(exits(403, 200))
    assert get_all([[site.url] * 3], 1, QUICK, proxy.url) == [403, 200, 200]
    assert [seen.connection for seen in proxy.seen] == [0, 1, 1]


def test_a_body_that_cannot_be_replayed_is_sent_once(put, serve):
    server = serve(503, 200)
    assert put(server.url, body=[b"on", b"ce"]).status_code == 503
    assert [seen.body for seen in server.seen] == [b"once"]


def test_a_compressed_page_is_decoded_and_metered_as_it_travelled(put, serve):
    page = b"a" * 100_000
    response = put(serve(Reply(200, gzip.compress(page), {"Content-Encoding": "gzip"})).url)
    assert response.content == page
    assert 200 < response.report.bytes < 1000


def test_each_hop_of_a_redirect_is_retried(put, serve):
    server = serve(Reply(307, headers={"Location": "/next"}), 503, 200)
    assert put(server.url).text == "page"
    assert [seen.path for seen in server.seen] == ["/", "/next", "/next"]


def test_an_answer_over_the_limit_is_refused(put, serve):
    assert failures(put, serve().url, Policy(limits={"answer": 3})) == ["too-large"]


def test_a_call_that_ends_unsent_raises_the_librarys_own_kind_of_error(put, serve):
    with pytest.raises((requests.RequestException, httpx.TransportError)) as raised:
        put(serve().url, Policy(max_bytes=0))
    assert isinstance(raised.value, NotSent)


@pytest.mark.parametrize(("status", "tries"), [(407, 1), (502, 4)])
def test_a_refused_tunnel_is_judged_by_its_status(put, serve, closed_port, status, tries):
    url = closed_port.replace("http", "https")
    assert failures(put, url, proxy=serve(status).url) == ["proxy-refused"] * tries


def test_a_dead_proxy_is_not_the_hosts_fault(put, serve, closed_port):
    assert failures(put, serve().url, proxy=closed_port) == ["proxy-unreachable"] * 4


def test_a_reset_over_tls_counts_as_sent(put, monkeypatch, serve):
    with serving_tls(monkeypatch) as ca:
        url = serve(Reply(fault="reset"), 200).url.replace("http", "https")
        assert [each.failure for each in put(url, ca=ca).report.tries] == ["reset", None]


def test_a_retired_connection_over_tls_troubles_no_later_try(put, monkeypatch, serve):
    with serving_tls(monkeypatch) as ca:
        site = serve(503, Reply(307, headers={"Location": "/next"}), 200)
        assert put(site.url.replace("http", "https"), ca=ca).text == "page"
    assert site.seen[0].connection not in [seen.connection for seen in site.seen[1:]]


def test_a_streamed_page_is_handed_over_unread(serve):
    url = serve(Reply(fault="stall")).url
    with session_with(QUICK).get(url, stream=True) as response:
        assert response.raw.read(4) == b"page"
    with httpx.Client(transport=RetryTransport(stream=True)).stream("GET", url) as response:
        assert next(response.iter_raw()) == b"page"


def test_a_pickled_session_keeps_its_policy(serve):
    session = pickle.loads(pickle.dumps(session_with(Policy(retries=1))))
    assert len(session.get(serve(503).url).report.tries) == 2


def test_httpx_waits_for_a_backoff_and_a_slot_on_trio(serve):
    site, transport = serve(503, 200), AsyncRetryTransport(Policy(concurrency=1).over(QUICK))

    async def main():
        async with httpx.AsyncClient(transport=transport) as client, trio.open_nursery() as tasks:
            for _ in range(3):
                tasks.start_soon(client.get, site.url)

    trio.run(main)
    assert len(site.seen) == 4


def test_httpx_gets_no_second_retry_layer():
    with pytest.raises(PolicyError, match="second retry layer"):
        RetryTransport(retries=3)


def test_httpx_keeps_a_page_whose_last_chunk_comes_after_the_timeout(serve):
    site = serve(Reply(body=b"page", delay=0.6, body_delay=0.6))
    with httpx.Client(transport=RetryTransport(Policy(timeout="1s")), timeout=None) as client:
        assert (client.get(site.url).text, len(site.seen)) == ("page", 1)


def test_one_schemes_proxy_variable_carries_the_other_scheme_too(put, serve, monkeypatch):
    site, proxy = serve(Reply(body=b"from here")), serve(Reply(body=b"by the proxy"))
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", "other.test")
    assert put(site.url).content == b"by the proxy"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert put(site.url).content == b"from here"


def test_a_server_that_speaks_no_tls_is_not_blamed_on_a_certificate(put, serve):
    url = serve(Reply()).url.replace("http:", "https:")
    with pytest.raises((requests.RequestException, httpx.TransportError)) as raised:
        put(url, Policy(timeout="5s"))
    assert [each.failure for each in report_of(raised.value).tries] == ["tls"]


@pytest.mark.parametrize("library", ["requests", "httpx"])
def test_redirects_are_judged_by_where_they_began(library, serve):
    moves = {"/p/1": "/old/1", "/old/1": "/", "/p/2": "/login", "/index.html": "/"}
    site = serve(
        lambda it: Reply(302, headers={"Location": to}) if (to := moves.get(it.path)) else 200
    )
    client = session_with(QUICK)
    if library == "httpx":
        client = httpx.Client(transport=RetryTransport(QUICK), follow_redirects=True)
    with client:
        for method, path, code in [
            ("GET", "p/1", "redirected_home"),
            ("GET", "", None),
            ("GET", "p/2", "login_wall"),
            ("GET", "index.html", None),
            ("POST", "p/1", None),
        ]:
            report = report_of(client.request(method, site.url + path))
            assert (report.tries[-1].code, report.missing) == (code, code == "redirected_home")


def test_a_streamed_page_is_not_taken_for_an_empty_one(serve):
    site = serve(Reply(headers={"Content-Type": "text/html"}))
    with session_with(QUICK).get(site.url, stream=True) as response:
        assert report_of(response).reason == "success"


def test_httpxs_own_default_timeout_gives_way_to_the_policys(serve):
    site = serve(Reply(delay=1))
    assert failures(with_httpx, site.url, Policy(timeout=0.1, retries=0)) == ["read-timeout"]
