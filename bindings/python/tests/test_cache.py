"""The cache in the client and the adapters."""

import asyncio
import gzip
import logging
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import requests
from retrywise import NotSent, Policy, ZenRowsClient
from retrywise.httpx import RetryTransport
from retrywise.requests import RetryAdapter
from servers import BINARY, KEY, Reply

PAGE = "https://shop.test/hats"


def client_of(api, cache, key=KEY, **settings):
    return ZenRowsClient(key, base_url=api.url, policy=Policy(cache=cache, **settings))


def session_with(cache):
    session = requests.Session()
    session.mount("http://", RetryAdapter(Policy(cache=cache)))
    return session


def httpx_with(cache):
    return httpx.Client(transport=RetryTransport(Policy(cache=cache)))


def test_a_page_bought_here_is_a_hit_for_the_command_and_the_other_way_round(serve, tmp_path):
    api = serve(Reply(body=b"ours"), Reply(body=b"theirs"))
    asked = {"js_render": True}, {"Accept-Language": "de"}

    def command(url):
        flags = ["--js-render", "-H", "Accept-Language: de", "--cache", tmp_path]
        arguments = [BINARY, "fetch", url, "--base-url", api.url, *flags]
        return subprocess.check_output(arguments, env={"ZENROWS_API_KEY": KEY})

    client_of(api, tmp_path).get(PAGE, *asked)
    assert [command(PAGE), command(f"{PAGE}/2")] == [b"ours", b"theirs"]

    offline = client_of(api, tmp_path, key="", offline=True)
    hit = offline.get(f"{PAGE}/2", *asked)
    assert (hit.text, hit.reason, hit.report.cached) == ("theirs", "OK", True)
    with pytest.raises(NotSent, match="offline"):
        offline.get(PAGE)
    with pytest.raises(requests.ConnectionError, match="offline"):
        offline.prepared_domain_status("shop.test")
    assert len(api.seen) == 2


def test_threads_and_tasks_that_ask_at_once_buy_a_page_once(serve, tmp_path):
    api = serve(Reply(delay=0.1))
    client = client_of(api, tmp_path)

    async def tasks():
        return await asyncio.gather(*(client.get_async(PAGE) for _ in range(8)))

    with ThreadPoolExecutor(8) as threads:
        blocking = threads.map(client.get, [PAGE] * 8)
        pages = [*asyncio.run(tasks()), *blocking]
    assert {it.text for it in pages} == {"page"}
    assert (sum(it.report.cached for it in pages), len(api.seen)) == (15, 1)


def test_fetch_many_buys_only_what_the_cache_lacks(serve, tmp_path):
    api, urls = serve(503, 200), [f"{PAGE}/{n}" for n in range(9)]
    list(client_of(api, tmp_path, base="4ms", floor="1ms").fetch_many(urls[:6]))
    results = client_of(api, tmp_path, offline=True).fetch_many(urls)
    endings = {it.url: (it.report.reason, it.report.cached) for it in results}
    assert [endings[url] for url in urls] == [("success", True)] * 6 + [("offline", False)] * 3


def test_a_hit_must_pass_the_users_own_check(serve, tmp_path):
    api = serve(Reply(body=b"sold out"), Reply(body=b"12"))
    client_of(api, tmp_path).get(PAGE)
    client = client_of(api, tmp_path, reject_if={"sold_out": lambda it: b"sold" in it.body})
    pages = [client.get(PAGE), client.get(PAGE)]
    assert [(it.text, it.report.cached) for it in pages] == [("12", False), ("12", True)]


@pytest.mark.parametrize("make", [session_with, httpx_with])
def test_an_adapter_stores_a_page_decoded_until_its_session_has_cookies(serve, tmp_path, make):
    headers = {"Content-Encoding": "gzip", "Content-Type": "text/html; charset=latin-1"}
    site = serve(Reply(body=gzip.compress(b"caf\xe9"), headers=headers))
    with make(tmp_path) as session:
        pages = [session.get(site.url), session.get(site.url)]
        session.cookies.set("login", "me")
        pages.append(session.get(site.url))
    assert [it.report.cached for it in pages] == [False, True, False]
    assert {it.text for it in pages} == {"café"}


@pytest.mark.parametrize("make", [session_with, httpx_with])
def test_a_body_that_could_not_be_decoded_is_not_stored(serve, tmp_path, make):
    site = serve(Reply(body=b"\0\1", headers={"Content-Encoding": "unheard-of"}))
    with make(tmp_path) as session:
        assert not any(session.get(site.url).report.cached for _ in range(2))


def test_a_streamed_page_is_not_stored_unread(serve, tmp_path):
    site, session = serve(), session_with(tmp_path)
    session.get(site.url, stream=True).close()
    assert (session.get(site.url).text, len(site.seen)) == ("page", 2)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_shares_the_cache_with_its_parent(serve, tmp_path):
    api = serve()
    client = client_of(api, tmp_path)
    client.get(PAGE)
    if (child := os.fork()) == 0:
        status = 1
        try:
            status = int(
                not client.get(PAGE).report.cached or client.get(f"{PAGE}/2").text != "page"
            )
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert client.get(f"{PAGE}/2").report.cached


def test_a_cache_that_cannot_be_written_draws_one_warning(serve, caplog):
    client = client_of(serve(), BINARY)
    with caplog.at_level(logging.WARNING, "retrywise"):
        assert [client.get(PAGE).text for _ in range(2)] == ["page", "page"]
    assert ["cannot be made" in it.message for it in caplog.records] == [True]


@pytest.mark.parametrize("make", [session_with, httpx_with])
def test_a_page_that_sets_a_cookie_sets_it_on_every_run(serve, tmp_path, make):
    site = serve(Reply(headers={"Set-Cookie": "currency=EUR"}))
    for _ in range(2):
        with make(tmp_path) as session:
            session.get(site.url)
            assert session.cookies["currency"] == "EUR"


def get_with_requests(policy, proxy, url):
    with requests.Session() as session:
        session.trust_env = False
        session.mount("http://", RetryAdapter(policy))
        return session.get(url, proxies={"http": proxy})


def get_with_httpx(policy, proxy, url):
    with httpx.Client(transport=RetryTransport(policy, proxy=proxy)) as client:
        return client.get(url)


def get_with_own_transport(policy, proxy, url):
    transport = RetryTransport(policy, transport=httpx.HTTPTransport(proxy=proxy))
    with httpx.Client(transport=transport) as client:
        return client.get(url)


@pytest.mark.parametrize("get", [get_with_requests, get_with_httpx, get_with_own_transport])
def test_each_proxy_and_login_has_its_own_pages(serve, tmp_path, get):
    us, other = serve(Reply(body=b"us"), Reply(body=b"de")), serve(Reply(body=b"fr"))
    proxies = [us.url, us.url.replace("//", "//me:country-de@"), other.url] * 2
    pages = [get(Policy(cache=tmp_path), proxy, other.url) for proxy in proxies]
    assert [page.text for page in pages] == ["us", "de", "fr"] * 2
    assert [page.report.cached for page in pages] == [False] * 3 + [True] * 3


def test_the_sdk_preset_hands_a_captcha_over_and_does_not_store_it(serve, tmp_path):
    captcha = b"<script>window._cf_chl_opt = {}</script>"
    client = client_of(serve(Reply(body=captcha), 200), tmp_path)
    assert [client.get(PAGE).content for _ in range(2)] == [captcha, b"page"]


def test_fetch_many_buys_one_spelling_of_a_page(serve, tmp_path):
    api, urls = serve(), [f"{PAGE}?ref=a#top", PAGE.replace("shop", "SHOP")]
    results = client_of(api, tmp_path, ignore_params=["ref"]).fetch_many(urls)
    assert {result.report.reason for result in results} == {"success", "duplicate"}
    assert [seen.query["url"] for seen in api.seen] == urls[:1]
