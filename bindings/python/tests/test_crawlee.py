"""Real Crawlee crawls, against scripted servers and the sandbox."""

import asyncio
import json
import logging
import os
import signal
import socket
import ssl
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any
from urllib.parse import urlencode, urlsplit

import psutil
import pytest
import requests
from crawlee import ConcurrencySettings, Request, service_locator
from crawlee._utils import public_suffix
from crawlee.crawlers import BasicCrawlingContext, HttpCrawler, HttpCrawlingContext
from crawlee.http_clients import HttpClient, ImpitHttpClient
from crawlee.proxy_configuration import ProxyConfiguration, ProxyInfo
from crawlee.sessions import Session
from crawlee.statistics import Statistics
from crawlee.storage_clients import FileSystemStorageClient, MemoryStorageClient
from retrywise import CallFailed, InvalidRequest, Policy
from retrywise.crawlee import RetrywiseHttpClient
from servers import (
    BINARY,
    FORTY_HOSTS,
    KEY,
    OWN_PROXY,
    OXYLABS,
    PACED,
    SPARE_KEY,
    Outage,
    Reply,
    Sandbox,
    Seen,
    Server,
    accounts,
    exits,
    paced_turns,
    problem,
    scrapfly_link,
    shell_unless_rendered,
    zyte,
)

Serve = Callable[..., Server]
PAGE = "https://shop.test/page"  # Only ever named to a stand-in for the API.
QUICK = Policy(base="4ms", floor="1ms")


@pytest.fixture(autouse=True)
def _fresh_crawlee(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    bundled = public_suffix.PUBLIC_SUFFIX_LIST_SNAPSHOT.read_text
    monkeypatch.setattr(
        public_suffix.PublicSuffixList, "_download_list", lambda _: bundled(encoding="utf-8")
    )
    monkeypatch.setenv("CRAWLEE_STORAGE_DIR", str(tmp_path))
    for service in ("_configuration", "_event_manager", "_storage_client"):
        monkeypatch.setattr(service_locator, service, None)
    service_locator.storage_instance_manager.clear_cache()


@dataclass
class Crawl:
    pages: list[HttpCrawlingContext] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)

    @property
    def reasons(self) -> list[str]:
        return [it.report.reason if isinstance(it, CallFailed) else repr(it) for it in self.errors]


def crawl(
    client: HttpClient,
    start: Sequence[str | Request],
    *,
    at_once: int = 1,
    then: Callable[[HttpCrawlingContext], object] = lambda _: None,
    **options: Any,
) -> Crawl:
    """Runs a crawler whose retry options are all Crawlee's defaults."""
    result = Crawl()

    async def on_page(context: HttpCrawlingContext) -> None:
        then(context)
        result.pages.append(context)

    async def on_failure(_: BasicCrawlingContext, error: Exception) -> None:
        result.errors.append(error)

    async def run() -> None:
        crawler = HttpCrawler(
            http_client=client,
            request_handler=on_page,
            concurrency_settings=ConcurrencySettings(at_once, at_once, desired_concurrency=at_once),
            configure_logging=False,
            statistics=Statistics.with_default_state(),
            **options,
        )
        crawler.failed_request_handler(on_failure)
        await crawler.run(start)

    asyncio.run(run())
    return result


def zenrows(url: str, policy: Policy = QUICK, **options: Any) -> RetrywiseHttpClient:
    return RetrywiseHttpClient("zenrows", api_key=KEY, base_url=url, policy=policy, **options)


def direct(policy: Policy = QUICK) -> RetrywiseHttpClient:
    return RetrywiseHttpClient("direct", policy=policy)


async def until(holds: Callable[[], object]) -> None:
    for _ in range(4000):
        if holds():
            return
        await asyncio.sleep(0.005)
    pytest.fail("it never happened")


def test_crawlee_adds_no_try_and_each_failure_has_our_reason(serve: Serve) -> None:
    endings: dict[str, tuple[int | Reply, str, int]] = {
        "503": (503, "retries", 3),
        "429": (429, "retries", 3),
        "500": (500, "permanent", 1),
        "404": (problem(404, "RESP002"), "permanent", 1),
        "reset": (Reply(fault="reset"), "maybe_charged", 1),
        "cut": (Reply(fault="cut"), "maybe_charged", 1),
        "401": (problem(401, "AUTH003"), "account", 1),
    }
    api = serve(lambda seen: endings[seen.query["url"].removeprefix(PAGE)][0])
    for name, (_, reason, _) in endings.items():
        assert crawl(zenrows(api.url), [PAGE + name]).reasons == [reason]
        service_locator.storage_instance_manager.clear_cache()
    sent = Counter(seen.query["url"] for seen in api.seen)
    assert sent == {PAGE + name: tries for name, (_, _, tries) in endings.items()}


def test_a_bug_in_the_handler_does_not_buy_the_page_again(serve: Serve) -> None:
    api = serve(200)
    result = crawl(zenrows(api.url), [PAGE], then=lambda _: 1 / 0)
    assert ([type(error) for error in result.errors], len(api.seen)) == ([ZeroDivisionError], 1)


def test_handlers_see_the_target_and_the_report(serve: Serve) -> None:
    api = serve(200, 503, Reply(headers={"Zr-Final-Url": PAGE + "/moved"}))
    own = Request.from_url(PAGE, user_data={"retrywise_params": {"premium_proxy": True}})
    result = crawl(zenrows(api.url, params={"js_render": True}), [PAGE + "2", own])
    plain, moved = (page.request for page in result.pages)
    assert (moved.url, moved.loaded_url, plain.loaded_url) == (PAGE, PAGE + "/moved", PAGE + "2")
    report: Any = moved.user_data["retrywise"]
    assert (report["reason"], report["credits"], len(report["tries"])) == ("success", 25, 2)
    assert api.seen[0].query == {"apikey": KEY, "url": PAGE + "2", "js_render": "true"}


def test_a_post_is_resent_whole(serve: Serve) -> None:
    api = serve(503, 200)
    post = Request.from_url(PAGE, method="POST", payload=b"order", headers={"X-Shop": "1"})
    assert len(crawl(zenrows(api.url), [post]).pages) == 1
    sent = [(it.method, it.body, it.headers["X-Shop"]) for it in api.seen]
    assert sent == [("POST", b"order", "1")] * 2


def test_a_status_can_be_passed_to_the_handler(serve: Serve) -> None:
    client = zenrows(serve(404).url, pass_statuses=[404])
    [page] = crawl(client, [PAGE], ignore_http_error_status_codes=[404]).pages
    assert page.http_response.status_code == 404


def test_a_request_that_cannot_be_sent_fails_alone(serve: Serve) -> None:
    api = serve(200)
    result = crawl(zenrows(api.url), [Request.from_url(PAGE, method="DELETE"), PAGE + "2"])
    assert [type(error) for error in result.errors] == [InvalidRequest]
    assert (len(result.pages), len(api.seen)) == (1, 1)


def test_the_navigation_timeout_cuts_off_neither_a_try_nor_a_wait(serve: Serve) -> None:
    api = serve(Reply(delay=0.3), Reply(503, headers={"Retry-After": "0.3"}), 200)
    brief = timedelta(milliseconds=100)
    result = crawl(zenrows(api.url), [PAGE, PAGE + "2"], navigation_timeout=brief)
    assert (len(result.pages), result.errors, len(api.seen)) == (2, [], 3)


@pytest.mark.parametrize("landed", [False, True])
def test_a_cancelled_calls_page_goes_once_to_the_same_request(serve: Serve, landed: bool) -> None:
    release = threading.Event()
    api = serve(Reply(body=b"paid", until=release), Reply(body=b"new"))
    client = zenrows(api.url)

    async def run() -> list[bytes]:
        first = asyncio.create_task(client.crawl(Request.from_url(PAGE)))
        await until(lambda: api.seen)
        first.cancel()
        with pytest.raises(asyncio.CancelledError):
            await first
        asyncio.get_running_loop().call_soon(release.set)
        if landed:
            await client.cleanup()
        async with client:
            return [await (await client.send_request(PAGE)).read() for _ in range(2)]

    assert asyncio.run(run()) == [b"paid", b"new"]
    assert len(api.seen) == 2


@pytest.mark.parametrize("in_flight", [False, True])
def test_no_retry_starts_for_a_caller_that_left(serve: Serve, in_flight: bool) -> None:
    release = threading.Event()
    api = serve(Reply(503, headers={"Retry-After": "20"}, until=release if in_flight else None))
    client = zenrows(api.url)

    async def run() -> None:
        async with client:
            call = asyncio.create_task(client.send_request(PAGE))
            await until(lambda: api.seen and client.usage().in_flight == in_flight)
            call.cancel()
            await asyncio.wait([call])
            release.set()

    asyncio.run(asyncio.wait_for(run(), 15))
    usage = client.usage()
    assert (len(api.seen), usage.in_flight, usage.waiting, usage.credits_uncertain) == (1, 0, 0, 0)


def test_send_request_and_stream_give_the_last_answer_of_any_status(serve: Serve) -> None:
    api = serve(Reply(404, b"gone"), 503, 200)

    async def run() -> tuple[int, bytes]:
        async with zenrows(api.url) as client:
            missing = await client.send_request(PAGE)
            async with client.stream(PAGE) as page:
                return missing.status_code, b"".join([it async for it in page.read_stream()])

    assert asyncio.run(run()) == (404, b"page")


def test_a_sessions_cookies_follow_redirects_and_reach_no_other_session(serve: Serve) -> None:
    site = serve(Reply(302, headers={"Location": "/home", "Set-Cookie": "id=7"}), 503, 200)
    ours, other = Session(), Session()

    async def run() -> None:
        async with direct() as client:
            for session in (ours, other):
                await client.crawl(Request.from_url(site.url), session=session)

    asyncio.run(run())
    sent = [(seen.path, seen.headers["Cookie"]) for seen in site.seen]
    assert sent == [("/", None), ("/home", "id=7"), ("/", "id=7"), ("/", None)]


@pytest.mark.parametrize("session", ["none", "kept", "not kept"])
@pytest.mark.parametrize("own", [{}, {"Cookie": "own=1; ok=0"}])
def test_a_cookie_holds_within_one_trys_redirects(
    serve: Serve, session: str, own: dict[str, str]
) -> None:
    again = Reply(302, headers={"Location": "/", "Set-Cookie": "ok=1"})
    site = serve(lambda seen: 200 if "ok=1" in seen.headers.get("Cookie", "") else again)

    async def run() -> None:
        async with RetrywiseHttpClient(
            "direct", persist_cookies_per_session=session == "kept"
        ) as client:
            await client.send_request(
                site.url, headers=own, session=None if session == "none" else Session()
            )

    asyncio.run(run())
    assert [it.headers["Cookie"] for it in site.seen[1:]] == ["own=1; ok=1" if own else "ok=1"]


@pytest.mark.parametrize(("domain", "sent"), [(".CO.UK", None), ("shop.co.uk", "id=7")])
def test_a_cookie_for_a_public_suffix_reaches_no_other_host(
    serve: Serve, domain: str, sent: str | None
) -> None:
    moved = {"Location": "http://b.shop.co.uk/", "Set-Cookie": f"id=7; Domain={domain}"}
    proxy = serve(Reply(302, headers=moved), 200)
    info = ProxyInfo(url=proxy.url, scheme="http", hostname="127.0.0.1", port=proxy.server_port)

    async def run() -> None:
        async with direct() as client:
            await client.send_request("http://a.shop.co.uk/", proxy_info=info)

    asyncio.run(run())
    assert proxy.seen[1].headers["Cookie"] == sent


def test_paid_bytes_reach_the_crawler(serve: Serve) -> None:
    labels = {"Content-Encoding": "gzip"}
    api = serve(
        Reply(body=b"<p>page</p>", headers=labels), Reply(body=b"\x1f\x8b\0\0", headers=labels)
    )
    result = crawl(zenrows(api.url), [PAGE, PAGE + "2"])
    [page], [error] = result.pages, result.errors
    assert isinstance(error, CallFailed)
    assert asyncio.run(page.http_response.read()) == b"<p>page</p>"
    assert asyncio.run(error.response.read()) == b"\x1f\x8b\0\0"


def test_idle_connections_are_bounded_over_many_proxies(serve: Serve) -> None:
    site, proxy = serve(), serve()
    proxies = [proxy.url.replace("//", f"//user{n}:secret@") for n in range(150)]
    before, opened = psutil.Process().num_fds(), []
    crawl(
        direct(),
        [f"{site.url}{n}" for n in range(150)],
        then=lambda _: opened.append(psutil.Process().num_fds() - before),
        proxy_configuration=ProxyConfiguration(proxy_urls=[*proxies]),
        storage_client=MemoryStorageClient(),
    )
    assert len(proxy.seen) == 150
    assert max(opened) < 150  # The server's ends count too.


def test_a_direct_crawl_goes_through_the_proxy_and_reports_where_it_ended(serve: Serve) -> None:
    site, proxy = serve(500), serve(503, Reply(302, headers={"Location": "/new"}), 200)
    proxies = ProxyConfiguration(proxy_urls=[proxy.url.replace("//", "//user:secret@")])
    [page] = crawl(direct(), [site.url], proxy_configuration=proxies).pages
    assert [seen.path for seen in proxy.seen] == [site.url, site.url, site.url + "new"]
    assert all(seen.headers["Proxy-Authorization"] for seen in proxy.seen)
    assert (page.request.loaded_url, site.seen) == (site.url + "new", [])


def test_a_dead_proxy_does_not_end_a_run_without_sessions(serve: Serve, closed_port: str) -> None:
    proxies = ProxyConfiguration(proxy_urls=[closed_port])
    result = crawl(direct(), [serve().url], proxy_configuration=proxies, use_session_pool=False)
    [error] = result.errors
    assert isinstance(error, CallFailed)
    assert [each.failure for each in error.report.tries] == ["proxy-unreachable"] * 4


def test_a_retry_through_a_proxy_takes_a_new_connection(serve: Serve) -> None:
    proxy = serve(exits(429, 503, 200))
    proxies = ProxyConfiguration(proxy_urls=[proxy.url])
    site = serve().url
    assert len(crawl(direct(), [site, f"{site}2"], proxy_configuration=proxies).pages) == 2
    assert [seen.connection for seen in proxy.seen] == [0, 1, 2, 3]


def test_an_outage_costs_no_page(serve: Serve) -> None:
    site, started = serve(Outage()), time.monotonic()
    result = crawl(direct(Policy()), [f"{site.url}{n}" for n in range(Outage.PAGES)], at_once=10)
    print(f"{len(result.pages)} pages, {len(site.seen)} tries, {time.monotonic() - started:.0f} s")
    assert (len(result.pages), result.errors) == (Outage.PAGES, [])


def test_a_parked_hosts_requests_hold_no_task(serve: Serve) -> None:
    healthy = serve(200)
    down = serve(*[200] * 40, lambda _: 200 if len(healthy.seen) == 20 else 503)
    urls = [f"{down.url}{n}" for n in range(300)] + [f"{healthy.url}{n}" for n in range(20)]
    client = RetrywiseHttpClient("direct", patience=30)
    assert len(crawl(client, urls, at_once=4, storage_client=MemoryStorageClient()).pages) == 320


def test_a_paced_host_keeps_its_rate_and_holds_up_no_other(serve: Serve) -> None:
    slow, other = serve(200), serve(200)
    urls = [f"{server.url}{n}" for server in (slow, other) for n in range(20)]
    client = direct(Policy(hosts={urlsplit(slow.url).netloc: {"rate": "5/s"}}))
    assert len(crawl(client, urls, at_once=2, storage_client=MemoryStorageClient()).pages) == 40
    assert slow.seen[-1].at - slow.seen[0].at > 3.6
    assert other.seen[-1].at < slow.seen[12].at


def test_a_paced_host_listed_last_is_started_early(serve: Serve) -> None:
    api = serve(Reply(delay=0.05))
    result = crawl(zenrows(api.url, Policy(hosts=PACED)), FORTY_HOSTS, at_once=5)
    assert len(result.pages) == len(api.seen) == len(FORTY_HOSTS)
    assert paced_turns(api)[0] < 40


@pytest.mark.parametrize("storage", [MemoryStorageClient, FileSystemStorageClient])
def test_the_forefront_goes_before_what_was_read_ahead(serve: Serve, storage: Any) -> None:
    site = serve(200)

    async def run() -> None:
        one = ConcurrencySettings(1, 1, desired_concurrency=1)
        crawler = HttpCrawler(
            http_client=direct(), concurrency_settings=one, storage_client=storage()
        )

        @crawler.router.default_handler
        async def on_page(context: HttpCrawlingContext) -> None:
            if context.request.url.endswith("/2"):
                queue = await crawler.get_request_manager()
                await queue.add_request(f"{site.url}urgent", forefront=True)

        await crawler.run([f"{site.url}{n}" for n in range(5)])

    asyncio.run(run())
    assert [seen.path[1:] for seen in site.seen] == ["0", "1", "2", "urgent", "3", "4"]


def test_a_crawl_with_a_limit_is_not_read_ahead_past_it(serve: Serve) -> None:
    api = serve(200)
    crawl(zenrows(api.url, Policy(hosts=PACED)), FORTY_HOSTS, max_requests_per_crawl=10)
    assert len(api.seen) == 10
    assert {seen.query["url"] for seen in api.seen} < set(FORTY_HOSTS[:16])


def test_the_spend_cap_stops_the_crawler_and_its_stored_queue_resumes(
    serve: Serve, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("CRAWLEE_PURGE_ON_START", "0")
    api, urls = serve(200), [f"{PAGE}/{n}" for n in range(30)]
    first = crawl(zenrows(api.url, Policy(max_credits=10)), urls)
    assert (len(first.pages), first.reasons) == (10, ["spend_cap"])
    service_locator.storage_instance_manager.clear_cache()
    assert len(crawl(zenrows(api.url), urls).pages) == 19
    assert [seen.query["url"] for seen in api.seen] == urls[:10] + urls[11:]


def test_ctrl_c_ends_the_waits_and_the_crawl_resumes(serve: Serve) -> None:
    def interrupt(_: Seen) -> Reply:
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        return Reply(503, headers={"Retry-After": "100"})

    site = serve(interrupt, 200)

    async def run(urls: list[str] | None) -> int:
        one = ConcurrencySettings(1, 1, desired_concurrency=1)
        crawler = HttpCrawler(http_client=direct(), concurrency_settings=one)
        crawler.router.default_handler(lambda _: asyncio.sleep(0))
        await asyncio.wait_for(crawler.run(urls), 30)
        return len(site.seen)

    async def main() -> list[int]:
        return [await run([f"{site.url}{n}" for n in range(5)]), await run(None)]

    assert asyncio.run(main()) == [1, 6]


def test_a_crawl_that_gave_up_says_so(serve: Serve, caplog: pytest.LogCaptureFixture) -> None:
    crawl(direct(), [serve(503).url])
    assert "The crawl is incomplete: it gave up on 1 of its requests" in caplog.text


def test_a_blocked_session_is_retired(serve: Serve) -> None:
    site, session = serve(403), Session()

    async def run() -> None:
        async with direct() as client:
            await client.crawl(Request.from_url(site.url), session=session)

    with pytest.raises(CallFailed):
        asyncio.run(run())
    assert (session.is_usable, len(site.seen)) == (False, 1)


def test_the_key_is_in_no_log_error_or_stored_request(
    serve: Serve, closed_port: str, caplog: pytest.LogCaptureFixture, tmp_path: Path
) -> None:
    def echo(seen: Seen) -> Reply:
        return Reply(400, seen.path.encode())

    caplog.set_level(logging.DEBUG)
    api = serve(200, Reply(fault="reset"), Reply(fault="cut"), echo)
    errors = crawl(zenrows(api.url), [f"{PAGE}{n}" for n in range(4)]).errors
    errors += crawl(zenrows(closed_port), [PAGE]).errors
    told = "".join(line for error in errors for line in traceback.format_exception(error))
    stored = "".join(path.read_text() for path in tmp_path.rglob("*.json"))
    assert len(errors) == 4
    assert PAGE in caplog.text
    assert PAGE in stored
    assert KEY not in caplog.text + told + stored


def test_nothing_is_paid_twice_among_dead_busy_and_slow_hosts(
    sandbox: Callable[..., Sandbox],
) -> None:
    api = sandbox("mixed", "--latency", "20ms")
    urls = api.urls(200)
    patient = Policy(retries=5, budget={"reserve": 30, "overall_reserve": 200}).over(QUICK)
    result = crawl(
        zenrows(api.url, patient, patience=8),
        urls,
        at_once=40,
        navigation_timeout=timedelta(milliseconds=300),  # Slow pages take 600 ms.
        storage_client=MemoryStorageClient(),
    )
    bill = api.bill()
    assert (bill["double_charged"], bill["abandoned_tries"], bill["over_limit"]) == (0, 0, 0)
    missing = bill["credits"] - bill["pages"]  # A 404 is charged too.
    assert len(result.pages) == bill["pages"] == sum("dead.test" not in it for it in urls) - missing
    assert len(result.errors) == len(urls) - len(result.pages)


def test_a_dead_host_gets_under_a_fifth_of_the_stock_tries(sandbox: Callable[..., Sandbox]) -> None:
    urls = [f"https://dead.test/{n}" for n in range(500)]
    stock, ours = (sandbox("dead-host", "--latency", "1ms") for _ in range(2))
    wrapped = [f"{stock.url}?{urlencode({'apikey': 'test', 'url': url})}" for url in urls]
    crawl(ImpitHttpClient(), wrapped, at_once=20, storage_client=MemoryStorageClient())
    service_locator.storage_instance_manager.clear_cache()
    result = crawl(
        zenrows(ours.url, Policy(), patience=2),
        urls,
        at_once=20,
        storage_client=MemoryStorageClient(),
    )
    tries = {"stock": stock.bill()["tries"], "ours": ours.bill()["tries"]}
    print(tries)
    assert 0 < tries["ours"] <= tries["stock"] / 5
    assert len(result.reasons) == len(urls)
    assert set(result.reasons) <= {"parked", "budget", "retries"}


def test_the_conformance_cases_end_as_in_every_other_client(
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    def no_such_name(*_: object, **__: object) -> None:
        raise socket.gaierror(socket.EAI_NONAME, "no such name")

    async def check(case: Any, client: RetrywiseHttpClient) -> None:
        asked, expect = case["request"], case["expect"]
        async with client:
            for _ in range(case["calls"]):
                request = Request.from_url(
                    asked["url"],
                    method=asked["method"],
                    headers=asked["headers"],
                    payload=asked["body"],
                    user_data={"retrywise_params": asked["params"]},
                )
                with suppress(CallFailed):
                    await client.crawl(request)
        report: Any = request.user_data["retrywise"]
        report["tries"] = [each["failure"] or each["status"] for each in report["tries"]]
        for name in ("reason", "tries", "credits", "credits_uncertain"):
            assert report[name] == expect[name], case["name"]

    async def run(cases: list[Any]) -> None:
        tls = ssl.create_default_context()
        clients = [
            RetrywiseHttpClient(
                case["provider"],
                api_key=case["api_key"],
                base_url=case["base_url"],
                policy=Policy(**case["policy"]),
                verify=tls,
            )
            for case in cases
        ]
        with monkeypatch.context() as patch:
            patch.setattr(socket, "getaddrinfo", no_such_name)
            await asyncio.gather(*map(check, cases, clients))

    with Popen([BINARY.with_name("conformance")], stdin=PIPE, stdout=PIPE) as suite:
        assert suite.stdout
        cases = [it for it in json.loads(suite.stdout.readline()) if not it["request"]["extract"]]
        # Starting all the others can hold up the loop for longer than a short timeout.
        asyncio.run(run([it for it in cases if "timeout" not in it["policy"]]))
        asyncio.run(run([it for it in cases if "timeout" in it["policy"]]))
        for case in cases:
            assert requests.get(case["seen_url"], timeout=30).json() == case["expect"]["seen"]


def test_a_bad_page_fails_its_request_once(serve: Serve) -> None:
    api, policy = serve(shell_unless_rendered), Policy(expect_text=["hats"])
    seen = crawl(zenrows(api.url, policy, pass_statuses=[200]), [PAGE])
    assert (seen.pages, seen.reasons, len(api.seen)) == ([], ["bad_page"], 1)
    assert seen.errors[0].response.body == b"shell"


def test_untidy_shops_give_every_priced_page(sandbox: Callable[..., Sandbox]) -> None:
    api = sandbox("shops", "--latency", "2ms")
    priced = api.priced(urls := api.urls(200))
    client = zenrows(api.url, Policy(escalate=True, expect_selector=".price"))
    seen = crawl(client, urls, at_once=16, storage_client=MemoryStorageClient())
    assert sorted(it.request.url for it in seen.pages) == priced
    assert all(error.response is not None for error in seen.errors)
    assert api.bill()["credits"] < 1400


def test_it_climbs_for_a_page_but_not_for_robots(serve: Serve) -> None:
    api = serve(Reply(body=b"User-agent: *"), shell_unless_rendered)
    rules = {"no-hats": lambda page: b"hats" not in page.body}
    policy = Policy(escalate=True, reject_if=rules, price_per_1000="0.28")
    [page] = crawl(zenrows(api.url, policy), [PAGE], respect_robots_txt_file=True).pages
    report = page.request.user_data["retrywise"]
    assert (page.http_response.body, report["route"], report["cost"]) == (b"hats", "js", "0.00168")
    assert [it.query.get("js_render") for it in api.seen] == [None, None, "true"]


def test_a_resumed_crawl_buys_no_route_again(serve: Serve) -> None:
    api = serve(Reply(body=b"shell"), Reply(503, headers={"Retry-After": "30"}), 200)
    policy, request = Policy(escalate=True, reject_text="shell"), Request.from_url(PAGE)

    async def stop_during_the_wait() -> Request | None:
        crawler = HttpCrawler(http_client=(client := zenrows(api.url, policy)))
        running = asyncio.create_task(crawler.run([request]))
        await until(lambda: len(api.seen) == 2 and not client.usage().in_flight)
        crawler.stop()
        await running
        return await (await crawler.get_request_manager()).fetch_next_request()

    left = asyncio.run(stop_during_the_wait())
    asyncio.run(zenrows(api.url, policy).crawl(left))
    assert [it.query.get("js_render") for it in api.seen] == [None, "true", "true"]


def test_it_fails_over_from_a_proxy_and_a_spent_account(
    serve: Serve, monkeypatch: pytest.MonkeyPatch
) -> None:
    proxy, main, spare = serve(403), serve(problem(402, "AUTH004")), serve(200)
    monkeypatch.setenv("OWN_PROXY", proxy.url)
    policy = Policy.from_toml(OWN_PROXY + accounts(main, spare))
    [page] = crawl(RetrywiseHttpClient(api_key=KEY, policy=policy), ["http://shop.test/"]).pages
    tries = page.request.user_data["retrywise"]["tries"]
    assert [it["route"] for it in tries] == ["own", "main", "spare"]
    assert [it.path for it in proxy.seen] == ["http://shop.test/"]
    assert [it.query["apikey"] for it in main.seen] == [KEY]
    assert [it.query for it in spare.seen] == [{"api_key": SPARE_KEY, "url": "http://shop.test/"}]


def test_a_hit_is_for_a_session_with_no_cookies(serve: Serve, tmp_path: Path) -> None:
    site = serve(Reply(302, headers={"Location": "/moved"}), 200)
    client = RetrywiseHttpClient("direct", policy=Policy(cache=tmp_path / "cache"))
    logged_in = Session()
    logged_in.cookies.set("login", "me", domain="127.0.0.1")

    async def get(session: Session) -> tuple[object, ...]:
        request = Request.from_url(site.url)
        async with client:
            answer = (await client.crawl(request, session=session)).http_response
        return await answer.read(), request.loaded_url, request.user_data["retrywise"]["cached"]

    assert [asyncio.run(get(it)) for it in (Session(), Session(), logged_in)] == [
        (b"page", f"{site.url}moved", False),
        (b"page", f"{site.url}moved", True),
        (b"page", site.url, False),
    ]


def test_the_cache_keeps_proxies_apart_and_leaves_no_session_without_its_cookie(
    serve: Serve, tmp_path: Path
) -> None:
    us, de = serve(Reply(body=b"us")), serve(Reply(body=b"de", headers={"Set-Cookie": "a=1"}))
    client = RetrywiseHttpClient("direct", policy=Policy(cache=tmp_path / "cache"))

    async def get(proxy: str) -> tuple[bytes, int]:
        session, info = Session(), ProxyInfo(proxy, "http", "127.0.0.1", 0)
        async with client:
            answer = await client.send_request(us.url, session=session, proxy_info=info)
        return await answer.read(), len(session.cookies)

    assert [asyncio.run(get(proxy.url)) for proxy in (us, de) * 2] == [(b"us", 0), (b"de", 1)] * 2
    assert (len(us.seen), len(de.seen)) == (1, 2)


def test_a_page_comes_out_of_its_envelope_or_is_an_error(serve: Serve) -> None:
    api = serve(zyte(b"\0\xff"), Reply(body=b"torn"))
    client = RetrywiseHttpClient("zyte", api_key=KEY, base_url=api.url)
    result = crawl(client, [f"{PAGE}/1", f"{PAGE}/2"])
    [page], [error] = (it.http_response for it in result.pages), result.errors
    assert (asyncio.run(page.read()), page.headers["x-site"]) == (b"\0\xff", "1")
    assert (error.report.tries[0].failure, error.response.body) == ("unreadable-envelope", b"torn")
    assert [it.method for it in api.seen] == ["POST"] * 2


def test_a_large_page_is_downloaded_and_paid_for_once(serve: Serve) -> None:
    api = serve(scrapfly_link("/1"), 503, Reply(body=b"large"))
    client = RetrywiseHttpClient("scrapfly", api_key=KEY, base_url=api.url)
    [page] = crawl(client, [PAGE]).pages
    assert asyncio.run(page.http_response.read()) == b"large"
    assert [it.path for it in api.seen[1:]] == [f"/1?key={KEY}"] * 2


def test_the_provider_may_be_a_file(sandbox: Callable[..., Sandbox]) -> None:
    api = sandbox("--api", "oxylabs", "--latency", "1ms")
    client = RetrywiseHttpClient(str(OXYLABS), api_key=f"me:{KEY}", base_url=api.url)
    [page] = crawl(client, [f"{PAGE}.png"]).pages
    assert asyncio.run(page.http_response.read()).startswith(b"\x89PNG")
