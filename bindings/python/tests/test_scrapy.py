"""Real crawls, each in a process of its own."""

import gzip
import json
import signal
import stat
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import pytest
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

scrapy = pytest.importorskip("scrapy")

Serve = Callable[..., Server]
StartSandbox = Callable[..., Sandbox]
QUICK = {"base": "10ms", "floor": "1ms"}
PAGE = "https://shop.test/hats"
with_and_without_a_reactor = pytest.mark.parametrize(
    "mode", [{}, {"TWISTED_REACTOR_ENABLED": False}], ids=["reactor", "no-reactor"]
)


@dataclass
class Crawled:
    pages: list[dict[str, Any]]
    errors: list[dict[str, Any]]
    closed: str
    stats: dict[str, Any]
    log: str
    set_aside: list[dict[str, Any]]

    @property
    def reasons(self) -> Counter[str]:
        return Counter(error["reason"] for error in self.errors)


def start(folder: Path, requests: Sequence[object], **settings: object) -> subprocess.Popen[bytes]:
    settings = {"ADDONS": {"retrywise.scrapy.Addon": 1000}, "RETRYWISE_POLICY": QUICK, **settings}
    command = [sys.executable, Path(__file__).with_name("scrapy_crawl.py")]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log, cwd=folder)
    assert process.stdin
    with process.stdin:
        process.stdin.write(json.dumps({"requests": requests, "settings": settings}).encode())
    return process


def run(folder: Path, requests: Sequence[object], **settings: object) -> tuple[int, str]:
    process = start(folder, requests, **settings)
    try:
        return process.wait(120), (folder / "log").read_text()
    finally:
        process.kill()


def crawl(folder: Path, requests: Sequence[object], **settings: object) -> Crawled:
    """Every crawl with the add-on also checks that the key is in no log, stat or file."""
    code, log = run(folder, requests, **settings)
    assert code == 0, log
    assert (folder / "seen.json").exists(), log
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert KEY not in log
    assert not [path for path in files if KEY.encode() in path.read_bytes()]
    failed = [path for path in files if path.name.endswith("failed.jsonl")]
    rows = [json.loads(line) for path in failed for line in path.read_text().splitlines()]
    return Crawled(**json.loads((folder / "seen.json").read_text()), log=log, set_aside=rows)


def through(api: Server | Sandbox) -> dict[str, object]:
    return {"RETRYWISE_API_KEY": KEY, "RETRYWISE_BASE_URL": api.url}


def test_a_dead_host_gets_at_most_a_fifth_of_the_stock_tries(
    tmp_path: Path, sandbox: StartSandbox
) -> None:
    urls = [f"https://dead.test/{n}" for n in range(500)]
    stock, ours = (sandbox("dead-host", "--latency", "2ms") for _ in range(2))
    wrapped = [f"{stock.url}?{urlencode({'apikey': 'test', 'url': url})}" for url in urls]
    crawl(tmp_path, wrapped, ADDONS={}, LOG_LEVEL="CRITICAL")
    seen = crawl(tmp_path, urls, **through(ours), RETRYWISE_POLICY=None, RETRYWISE_PATIENCE=2)
    print(f"tries: stock {stock.bill()['tries']}, retrywise {ours.bill()['tries']}")
    assert 0 < ours.bill()["tries"] * 5 <= stock.bill()["tries"]
    assert len(seen.errors) == 500
    assert seen.reasons["parked"] > 400
    assert seen.closed == "retrywise_gave_up"
    assert sorted(row["url"] for row in seen.set_aside) == sorted(urls)


@with_and_without_a_reactor
def test_an_outage_costs_no_page(tmp_path: Path, serve: Serve, mode: dict[str, bool]) -> None:
    site = serve(Outage())
    seen = crawl(
        tmp_path, [f"{site.url}{n}" for n in range(Outage.PAGES)], RETRYWISE_POLICY=None, **mode
    )
    seconds = site.seen[-1].at - site.seen[0].at
    print(f"{len(seen.pages)} pages, {len(site.seen)} tries, {seconds:.0f} s")
    assert (len(seen.pages), seen.closed) == (Outage.PAGES, "finished")


def test_a_parked_hosts_requests_wait_outside_the_downloader(tmp_path: Path, serve: Serve) -> None:
    healthy = serve(200)
    down = serve(*[200] * 20, lambda _: 200 if len(healthy.seen) == 50 else 503)
    urls = [f"{down.url}{n}" for n in range(600)] + [f"{healthy.url}{n}" for n in range(50)]
    seen = crawl(tmp_path, urls, RETRYWISE_POLICY=None, LOG_LEVEL="INFO")
    assert len(seen.pages) == 650
    assert seen.stats.get("retrywise/held", 0) < 200


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_waits_and_loses_nothing(tmp_path: Path, serve: Serve, stop: int) -> None:
    site, robots = serve(503), serve(Reply(503, headers={"Retry-After": "100"}))
    urls = [f"{site.url}{n}" for n in range(100)]
    meta = {"dont_obey_robotstxt": True}
    requests = [robots.url, *({"url": url, "meta": meta} for url in urls)]
    process = start(tmp_path, requests, RETRYWISE_POLICY=None, ROBOTSTXT_OBEY=True)
    try:
        while len(site.seen) < 20 and process.poll() is None:
            time.sleep(0.05)
        time.sleep(2)
        process.send_signal(stop)
        process.wait(20)
    finally:
        process.kill()
    rows = (tmp_path / "recorder.failed.jsonl").read_text().splitlines()
    assert sorted(json.loads(row)["url"] for row in rows) == sorted([robots.url, *urls])


@with_and_without_a_reactor
def test_a_retry_through_a_proxy_takes_a_new_connection(
    tmp_path: Path, serve: Serve, mode: dict[str, bool]
) -> None:
    site, proxy = serve(), serve(exits(429, 503, 200))
    assert (
        len(crawl(tmp_path, [{"url": site.url, "meta": {"proxy": proxy.url}}], **mode).pages) == 1
    )
    assert [it.connection for it in proxy.seen] == [0, 1, 2]


def test_one_schemes_proxy_variable_carries_the_other_scheme_too(
    tmp_path: Path, serve: Serve, monkeypatch: pytest.MonkeyPatch
) -> None:
    site, proxy = serve(200), serve(200)
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    crawl(tmp_path, [site.url + "far", {"url": site.url + "near", "meta": {"proxy": None}}])
    assert [seen.path for seen in proxy.seen + site.seen] == [site.url + "far", "/near"]


def test_a_mixed_crawl_pays_for_nothing_twice(tmp_path: Path, sandbox: StartSandbox) -> None:
    api = sandbox("mixed", "--latency", "20ms")
    urls = api.urls(200)
    seen = crawl(tmp_path, urls, **through(api), RETRYWISE_POLICY=None, RETRYWISE_PATIENCE=8)
    bill = api.bill()
    assert bill["double_charged"] == bill["abandoned_tries"] == 0
    assert seen.stats["retrywise/credits"] == bill["credits"]
    assert seen.stats["retrywise/tries"] == bill["tries"]
    assert len(seen.pages) == bill["pages"]
    assert sorted(it["url"] for it in seen.pages + seen.errors) == sorted(urls)
    assert bill["hosts"]["busy.test"]["pages"] >= 15


def test_a_small_plan_is_kept_to(tmp_path: Path, sandbox: StartSandbox) -> None:
    api = sandbox("healthy", "--slots", "5", "--latency", "20ms")
    seen = crawl(tmp_path, api.urls(60), **through(api))
    assert len(seen.pages) == 60
    assert api.bill()["over_limit"] == 0


@pytest.mark.parametrize(
    "reactor",
    [
        "twisted.internet.asyncioreactor.AsyncioSelectorReactor",
        "twisted.internet.selectreactor.SelectReactor",
    ],
)
def test_a_pause_holds_its_hosts_queue_and_no_slot(
    tmp_path: Path, serve: Serve, reactor: str
) -> None:
    busy, healthy = serve(Reply(503, headers={"Retry-After": "2"}), 200), serve(200)
    urls = [f"{server.url}{n}" for server in (busy, healthy) for n in range(4)]
    seen = crawl(tmp_path, urls, CONCURRENT_REQUESTS=1, TWISTED_REACTOR=reactor)
    assert len(seen.pages) == 8
    assert len(busy.seen) == 5
    assert busy.seen[1].at - busy.seen[0].at >= 2
    assert healthy.seen[-1].at < busy.seen[1].at


def test_scrapys_retry_knobs_and_stats_keep_working(tmp_path: Path, serve: Serve) -> None:
    site = serve(503)
    requests = [
        f"{site.url}plain",
        {"url": f"{site.url}never", "meta": {"dont_retry": True}},
        {"url": f"{site.url}more", "meta": {"max_retry_times": 4}},
    ]
    # With a breaker, a site that fails from the start is waited for, and its probes are no retries.
    policy = {**QUICK, "breaker": {"enabled": False}}
    seen = crawl(tmp_path, requests, RETRY_TIMES=1, RETRYWISE_POLICY=policy)
    assert Counter(it.path for it in site.seen) == {"/plain": 2, "/never": 1, "/more": 5}
    assert seen.stats["retry/count"] == 5
    assert seen.stats["retry/reason_count/503 Service Unavailable"] == 5
    assert seen.stats["retry/max_reached"] == 2
    assert seen.reasons == {"retries": 3}


def test_direct_redirects_are_followed_and_retries_pass_the_cache(
    tmp_path: Path, serve: Serve, closed_port: str
) -> None:
    site = serve(Reply(302, headers={"Location": "/moved"}), 503, 200)
    seen = crawl(tmp_path, [site.url, closed_port], HTTPCACHE_ENABLED=True)
    assert [(it["url"], it["retries"]) for it in seen.pages] == [(f"{site.url}moved", 1)]
    assert [it["type"] for it in seen.errors] == ["DownloadConnectionRefusedError"]
    assert [(it["url"], it["reason"]) for it in seen.set_aside] == [(closed_port, "retries")]


@pytest.mark.parametrize("fault", ["reset", "cut", "stall"])
@with_and_without_a_reactor
def test_what_may_be_charged_is_neither_resent_nor_set_aside(
    tmp_path: Path, serve: Serve, fault: str, mode: dict[str, bool]
) -> None:
    # The first page leaves a connection to reuse, which is when Twisted would resend.
    link = Reply(body=b'<a class="next" href="/2">', headers={"Content-Type": "text/html"})
    api = serve(link, Reply(fault=fault), 200)
    seen = crawl(
        tmp_path,
        [PAGE],
        **through(api),
        RETRYWISE_POLICY={"timeout": 2},
        DOWNLOAD_WARNSIZE=1,
        **mode,
    )
    assert len(api.seen) == 2
    assert seen.reasons == {"maybe_charged": 1}
    assert seen.stats["retrywise/credits_uncertain"] == 1
    assert seen.set_aside == []


def test_the_apis_redirect_is_not_followed(tmp_path: Path, serve: Serve) -> None:
    api = serve(lambda it: Reply(302, it.path.encode(), {"Location": it.path}))
    seen = crawl(tmp_path, [PAGE], **through(api))
    assert len(api.seen) == 1
    assert seen.reasons == {"permanent": 1}


def test_scrapy_sees_the_target(tmp_path: Path, serve: Serve) -> None:
    robots = iter([Reply(503), Reply(body=b"User-agent: *\nDisallow: /private")])

    def answer(seen: Seen) -> Reply:
        if seen.query["url"].endswith("robots.txt"):
            return next(robots)
        hrefs = (b"caps", b"caps", b"private", b"https://other.test/")
        links = b"".join(b'<a class="next" href="%s">' % it for it in hrefs)
        cookies = {"Zr-Set-Cookie": "cart=1", "Set-Cookie": "api=1"}
        return Reply(body=links, headers={"Content-Type": "text/html", **cookies})

    api = serve(answer)
    first = {"url": PAGE, "meta": {"retrywise_params": {"js_render": True}}}
    settings = {
        "ROBOTSTXT_OBEY": True,
        "COOKIES_ENABLED": True,
        "RETRYWISE_PARAMS": {"session_id": 5},
    }
    seen = crawl(tmp_path, [first], **through(api), **settings, ALLOWED_DOMAINS=["shop.test"])
    caps = "https://shop.test/caps"
    assert [(it["url"], it["slot"]) for it in seen.pages] == [
        (PAGE, "shop.test"),
        (caps, "shop.test"),
    ]
    assert [it.query for it in api.seen[1:]] == [
        {"apikey": KEY, "url": "https://shop.test/robots.txt"},
        {"apikey": KEY, "url": PAGE, "session_id": "5", "js_render": "true"},
        {"apikey": KEY, "url": caps, "session_id": "5", "custom_headers": "true"},
    ]
    assert api.seen[-1].headers["Cookie"] == "cart=1"
    assert api.seen[-1].headers["User-Agent"] is None


def test_extract_falls_back_on_a_compressed_refusal(tmp_path: Path, serve: Serve) -> None:
    refusal = gzip.compress(problem(403, "REQS007").body)
    api = serve(Reply(403, refusal, {"Content-Encoding": "gzip"}), 200)
    seen = crawl(tmp_path, [PAGE], **through(api), RETRYWISE_PARAMS={"extract": "auto"})
    assert [it.query.get("autoparse") for it in api.seen] == [None, "true"]
    assert [it["retries"] for it in seen.pages] == [0]


def test_waiting_requests_survive_a_jobdir_stop(tmp_path: Path, serve: Serve) -> None:
    api = serve(Reply(503, headers={"Retry-After": "5"}), 200)
    urls = [f"{PAGE}/{n}" for n in range(3)]
    settings = {**through(api), "JOBDIR": "job", "CONCURRENT_REQUESTS": 1}
    assert crawl(tmp_path, urls, **settings, CLOSESPIDER_TIMEOUT=1.5).pages == []
    seen = crawl(tmp_path, urls, **settings)
    assert sorted(it["url"] for it in seen.pages) == urls
    assert sorted(it["retries"] for it in seen.pages) == [0, 0, 1]
    assert len(api.seen) == 4
    assert api.seen[1].at - api.seen[0].at >= 4.9


@with_and_without_a_reactor
def test_a_wrong_key_closes_the_spider(tmp_path: Path, serve: Serve, mode: dict[str, bool]) -> None:
    api = serve(problem(401, "AUTH003"))
    seen = crawl(tmp_path, [f"{PAGE}/{n}" for n in range(200)], **through(api), **mode)
    assert seen.closed == "retrywise_account"
    assert len(api.seen) <= 5


def test_the_spend_cap_closes_the_spider_and_loses_nothing(
    tmp_path: Path, sandbox: StartSandbox
) -> None:
    api = sandbox("healthy", "--latency", "10ms")
    urls, settings = api.urls(40), {**through(api), "JOBDIR": "job"}
    first = crawl(tmp_path, urls, **settings, RETRYWISE_POLICY={"max_credits": 10})
    assert first.closed == "retrywise_spend_cap"
    assert api.bill()["credits"] == len(first.pages) == 10
    assert "Cannot crawl" not in first.log
    assert "Gave up" not in first.log
    second = crawl(tmp_path, urls, **settings, RETRYWISE_POLICY={"max_credits": 15})
    assert (second.closed, api.bill()["credits"]) == ("retrywise_spend_cap", 15)
    third = crawl(tmp_path, urls, **settings)
    assert sorted(it["url"] for it in first.pages + second.pages + third.pages) == sorted(urls)
    assert third.set_aside == []
    assert api.bill()["double_charged"] == 0


@pytest.mark.parametrize(("size", "pages"), [(6_000_000, 2), (12_000_000, 1)])
@with_and_without_a_reactor
def test_a_cap_in_bytes_holds_though_the_pages_grow(tmp_path, serve, mode, size, pages):
    site = serve(200, Reply(body=b"x" * size))
    settings = {"RETRYWISE_POLICY": {"max_bytes": "10MB"}, **mode}
    seen = crawl(tmp_path, [f"{site.url}{nth}" for nth in range(3)], **settings)
    assert (seen.closed, len(seen.pages)) == ("retrywise_spend_cap", pages)
    assert len(seen.set_aside) == 3 - pages
    assert seen.stats["retrywise/bytes"] <= 10_000_000


def test_a_missing_page_from_the_cache_goes_to_the_errback_too(tmp_path, serve):
    api = serve(Reply(headers={"Zr-Final-Url": "https://shop.test/"}))
    settings = {**through(api), "RETRYWISE_POLICY": {"cache": "cache"}}
    crawls = [crawl(tmp_path, ["https://shop.test/products/hat"], **settings) for _ in range(2)]
    assert (len(api.seen), [seen.pages for seen in crawls]) == (1, [[], []])


def test_retrywise_run_accepts_what_was_set_aside(tmp_path: Path, serve: Serve) -> None:
    api = serve(problem(422, "RESP001"), 200)
    headers = {"X-Shop": "7", "Authorization": "Bearer hush"}
    post = {"url": PAGE, "method": "POST", "body": "q=hat", "headers": headers}
    crawl(tmp_path, [post], **through(api), RETRYWISE_PARAMS={"js_render": True})
    command = [str(BINARY), "run", "recorder.failed.jsonl", "--out", "job", "--base-url", api.url]
    subprocess.run(command, cwd=tmp_path, env={"ZENROWS_API_KEY": KEY}, check=True, timeout=60)
    first, again = api.seen
    assert (again.method, again.query, again.body) == ("POST", first.query, b"q=hat")
    assert (again.headers["X-Shop"], again.headers["Authorization"]) == ("7", None)


def test_parameters_that_the_api_would_refuse_are_not_sent(tmp_path: Path, serve: Serve) -> None:
    api = serve(200)
    seen = crawl(tmp_path, [PAGE], **through(api), RETRYWISE_PARAMS={"wait": 5})
    assert api.seen == []
    assert [it["type"] for it in seen.errors] == ["InvalidRequest"]
    assert f"Cannot send <GET {PAGE}>: wait needs js_render" in seen.log


def test_the_projects_own_scheduler_and_handler_are_wrapped(tmp_path: Path, serve: Serve) -> None:
    site = serve(503, 200)
    own = {
        "SCHEDULER": "scrapy.core.scheduler.Scheduler",
        "DOWNLOAD_HANDLERS": {
            "http": "scrapy.core.downloader.handlers.http11.HTTP11DownloadHandler"
        },
    }
    seen = crawl(tmp_path, [site.url], **own)
    assert [it["retries"] for it in seen.pages] == [1]
    assert seen.stats["scheduler/enqueued"] == 1


with_named_handlers = pytest.mark.skipif(
    scrapy.version_info < (2, 20), reason="meta['download_handler'] came with Scrapy 2.20"
)
NAMED = {"DOWNLOAD_HANDLERS_BY_NAME": {"mine": "__main__.Marking"}}


@with_named_handlers
@pytest.mark.parametrize("handlers", [NAMED, {"DOWNLOAD_HANDLERS": {"mine": "__main__.Marking"}}])
def test_a_chosen_handler_sends_through_the_api_and_under_the_cap(
    tmp_path: Path, serve: Serve, handlers: dict[str, object]
) -> None:
    api, site = serve(503, 200), serve(200)
    requests = [{"url": f"{site.url}{n}", "meta": {"download_handler": "mine"}} for n in range(5)]
    policy = {**QUICK, "max_credits": 2}
    seen = crawl(tmp_path, requests, **through(api), **handlers, RETRYWISE_POLICY=policy)
    assert site.seen == []
    assert [sent.headers["X-Handler"] for sent in api.seen] == ["mine"] * 3
    assert (len(seen.pages), seen.stats["retrywise/credits"]) == (2, 2)
    assert seen.closed == "retrywise_spend_cap"


@with_named_handlers
def test_a_chosen_handler_sends_through_the_accounts_proxy(
    tmp_path: Path, serve: Serve, monkeypatch: pytest.MonkeyPatch
) -> None:
    proxy, site = serve(200), serve(200)
    monkeypatch.setenv("OWN_PROXY", proxy.url)
    (tmp_path / "policy.toml").write_text(OWN_PROXY)
    requests = [
        {"url": site.url + name, "meta": {"download_handler": name}}
        for name in ("mine", "https", "unknown")
    ]
    seen = crawl(tmp_path, requests, **NAMED, RETRYWISE_POLICY="policy.toml")
    assert site.seen == []
    assert Counter(sent.headers["X-Handler"] for sent in proxy.seen) == {"mine": 1, None: 1}
    assert [error["type"] for error in seen.errors] == ["NotSupported"]


def test_an_empty_key_is_an_error_and_never_a_direct_crawl(tmp_path: Path, serve: Serve) -> None:
    site = serve(200)
    _, log = run(tmp_path, [site.url], RETRYWISE_API_KEY=None, RETRYWISE_BASE_URL=site.url)
    assert "there is no API key" in log
    assert site.seen == []


def test_a_retry_goes_before_its_download_slots_queue(tmp_path: Path, serve: Serve) -> None:
    site = serve(503, Reply(delay=0.2))
    # With no delay, Scrapy lets a slot's whole queue go at once.
    one_by_one = {"CONCURRENT_REQUESTS_PER_DOMAIN": 1, "DOWNLOAD_DELAY": 0.1}
    seen = crawl(tmp_path, [f"{site.url}{n}" for n in range(10)], **one_by_one)
    first, *later = (it.path for it in site.seen)
    assert len(seen.pages) == 10
    assert later.index(first) < 5


@pytest.mark.parametrize("provider", ["scraperapi", "scrapedo"])
def test_any_apis_key_is_kept_out_of_errors(tmp_path: Path, serve: Serve, provider: str) -> None:
    settings = {**through(serve(Reply(delay=30))), "RETRYWISE_PROVIDER": provider}
    seen = crawl(tmp_path, [PAGE], **settings, DOWNLOAD_TIMEOUT=0.2)
    assert seen.reasons == {"maybe_charged": 1}


def test_links_are_followed_in_html_labelled_as_plain_text(tmp_path: Path, serve: Serve) -> None:
    labels = {"Content-Type": "text/plain; charset=utf-8", "Zr-Content-Type": "text/html"}
    api = serve(Reply(body=b'<a class="next" href="/2">', headers=labels), 200)
    assert len(crawl(tmp_path, [PAGE], **through(api)).pages) == 2


def test_a_charged_404_is_not_set_aside_to_be_bought_again(tmp_path: Path, serve: Serve) -> None:
    seen = crawl(tmp_path, [PAGE], **through(serve(problem(404, "RESP002"))))
    assert (seen.stats["retrywise/credits"], seen.set_aside) == (1, [])


@pytest.mark.parametrize("refusal", [Reply(407), problem(429, "insufficient_quota")])
def test_a_sites_own_account_stops_only_that_site(
    tmp_path: Path, serve: Serve, refusal: Reply
) -> None:
    refusing, healthy = serve(refusal), serve(200)
    urls = [f"{server.url}{n}" for server in (refusing, healthy) for n in range(20)]
    seen = crawl(tmp_path, urls, CONCURRENT_REQUESTS=1)
    assert (len(refusing.seen), len(seen.pages), seen.reasons) == (1, 20, {"account": 20})
    assert (len(seen.set_aside), seen.closed) == (20, "retrywise_gave_up")


def test_scrapy_zenrows_requests_are_wrapped_once(tmp_path: Path, serve: Serve) -> None:
    api = serve(lambda seen: 503 if "down" in seen.query["url"] else 200)
    # As scrapy-zenrows writes them.
    queries = [urlencode({"url": url, "js_render": True}) for url in (PAGE, f"{PAGE}/down")]
    wrapped = [f"{api.url}?apikey={KEY}&{query}" for query in queries]
    run(tmp_path, wrapped, ZENROWS_API_KEY=KEY, RETRYWISE_BASE_URL=api.url)
    assert {"apikey": KEY, "url": PAGE, "js_render": "true"} in [it.query for it in api.seen]
    assert [it["url"] for it in json.loads((tmp_path / "seen.json").read_text())["pages"]] == [PAGE]
    row = json.loads((tmp_path / "recorder.failed.jsonl").read_text())
    assert (row["url"], row["params"]) == (f"{PAGE}/down", {"js_render": "true"})
    own_lines = [it for it in (tmp_path / "log").read_text().splitlines() if "[retrywise" in it]
    assert "Gave up" in str(own_lines)
    assert KEY not in str([row, own_lines])


def test_the_failed_file_is_private_and_has_no_secret_it_can_spare(
    tmp_path: Path, serve: Serve
) -> None:
    request = {"url": PAGE, "headers": {"X-Session-Id": "hush", "Idempotency-Key": "7"}}
    params = {"set_cookies": "hush", "proxy_country": "us", "premium_proxy": True}
    [row] = crawl(tmp_path, [request], **through(serve(503)), RETRYWISE_PARAMS=params).set_aside
    assert (row["headers"], len(row["params"])) == ([["Idempotency-Key", "7"]], 2)
    assert stat.S_IMODE((tmp_path / "recorder.failed.jsonl").stat().st_mode) == 0o600


def test_s3_and_file_requests_go_as_in_stock_scrapy(tmp_path: Path, serve: Serve) -> None:
    api, file = serve(), tmp_path / "page.txt"
    file.write_text("on disk")
    handlers = {"https": "__main__.Offline"}
    seen = crawl(
        tmp_path, ["s3://bucket/a", file.as_uri()], **through(api), DOWNLOAD_HANDLERS=handlers
    )
    pages = sorted((it["body"], it["retries"]) for it in seen.pages)
    assert pages == [("https://bucket.s3.amazonaws.com/a", 1), ("on disk", 0)]
    assert api.seen == []


@with_and_without_a_reactor
def test_paid_bytes_reach_the_spider(tmp_path: Path, serve: Serve, mode: dict[str, bool]) -> None:
    damaged = gzip.compress(b"page")[:10] + b"\xff" * 10
    replies = {
        "mislabelled": Reply(body=b"<p>page</p>", headers={"Content-Encoding": "gzip"}),
        "damaged": Reply(body=damaged, headers={"Content-Encoding": "gzip"}),
        "malformed": Reply(raw=b"not HTTP\r\n\r\n"),
    }
    api = serve(lambda seen: replies[seen.query["url"].removeprefix(PAGE)])
    seen = crawl(tmp_path, [PAGE + name for name in replies], **through(api), **mode)
    assert [it["body"] for it in seen.pages] == ["<p>page</p>"]
    failures = {it["failure"]: it["body"] for it in seen.errors}
    assert failures == {"undecodable": damaged.decode("latin-1"), "malformed-answer": None}
    assert len(api.seen) == 3


@pytest.mark.parametrize(
    ("name", "needed"), [("scrapy", "Scrapy 2.18"), ("crawlee", "Crawlee 1.11")]
)
def test_an_old_framework_is_refused_in_a_sentence(name: str, needed: str) -> None:
    code = f"import importlib.metadata as m; m.version = lambda _: '1.2.3'; import retrywise.{name}"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert said.endswith(f"retrywise needs {needed} or later, and this is 1.2.3; upgrade it.\n")


def test_a_compressed_page_is_checked_as_decoded(tmp_path: Path, serve: Serve) -> None:
    site = serve(
        Reply(body=gzip.compress(b"<p>hats</p>" * 50), headers={"Content-Encoding": "gzip"})
    )
    seen = crawl(tmp_path, [site.url], RETRYWISE_POLICY={"expect_text": "hats"})
    assert seen.stats["retrywise/reason/success"] == 1


def test_a_bad_page_goes_to_the_errback_once(tmp_path: Path, serve: Serve) -> None:
    api, policy = serve(shell_unless_rendered), {"expect_text": ["hats"]}
    seen = crawl(tmp_path, [PAGE], **through(api), RETRYWISE_POLICY=policy, HTTPCACHE_ENABLED=True)
    assert (seen.pages, seen.set_aside, len(api.seen)) == ([], [], 1)
    [error] = seen.errors
    assert (error["type"], error["reason"], error["body"]) == ("BadPage", "bad_page", "shell")
    assert seen.closed == "retrywise_gave_up"
    assert not list(tmp_path.rglob("response_body"))


def test_a_redirect_home_is_missing_and_a_refresh_is_followed(tmp_path: Path, serve: Serve) -> None:
    stub = b"<html><meta http-equiv=refresh content='0; url=/new'>"
    replies = {
        "/p/1": Reply(302, headers={"Location": "/"}),
        "/p/2": Reply(body=stub, headers={"Content-Type": "text/html"}),
    }
    site = serve(lambda it: replies.get(it.path, 200))
    seen = crawl(tmp_path, [f"{site.url}p/1", f"{site.url}p/2"])
    assert [it["url"] for it in seen.pages] == [f"{site.url}new"]
    assert [(it["type"], it["reason"]) for it in seen.errors] == [("MissingPage", "permanent")]
    assert seen.closed == "finished"


def test_a_free_refusal_does_not_push_out_a_paid_page(tmp_path: Path, serve: Serve) -> None:
    api = serve(Reply(body=b"shell"), problem(422, "RESP001"))
    policy = {"escalate": True, "expect_text": "hats"}
    [error] = crawl(tmp_path, [PAGE], **through(api), RETRYWISE_POLICY=policy).errors
    assert (error["type"], error["body"], len(api.seen)) == ("BadPage", "shell", 4)


def test_untidy_shops_give_every_priced_page(tmp_path: Path, sandbox: StartSandbox) -> None:
    api = sandbox("shops", "--latency", "2ms")
    priced = api.priced(urls := api.urls(200))
    policy = {"escalate": True, "expect_selector": ".price"}
    seen = crawl(tmp_path, urls, **through(api), RETRYWISE_POLICY=policy)
    assert sorted(it["url"] for it in seen.pages) == priced
    assert len(seen.errors) == len(urls) - len(priced)
    assert "Refused" not in {it["type"] for it in seen.errors}
    assert api.bill()["credits"] < 1400


def test_a_block_that_waited_still_reaches_the_errback(tmp_path: Path, serve: Serve) -> None:
    api = serve(200, problem(422, "RESP001"))
    seen = crawl(tmp_path, [PAGE, f"{PAGE}/2"], **through(api), CONCURRENT_REQUESTS=1)
    assert [(it["type"], it["reason"]) for it in seen.errors] == [("HttpError", "permanent")]
    assert len(api.seen) == 2


def test_it_climbs_for_a_page_but_not_for_robots(tmp_path: Path, serve: Serve) -> None:
    api = serve(Reply(body=b"User-agent: *\nDisallow: /private"), shell_unless_rendered)
    policy = {"escalate": True, "expect_text": "hats", "price_per_1000": 0.28}
    urls = [PAGE, "https://shop.test/private"]
    seen = crawl(tmp_path, urls, **through(api), RETRYWISE_POLICY=policy, ROBOTSTXT_OBEY=True)
    assert [(it["body"], it["retries"]) for it in seen.pages] == [("hats", 0)]
    assert [it.query.get("js_render") for it in api.seen] == [None, None, "true"]
    assert (seen.stats["retrywise/cost"], seen.stats["retrywise/route/js"]) == ("0.00196", 1)


def test_a_resumed_job_buys_no_route_again(tmp_path: Path, serve: Serve) -> None:
    busy = Reply(503, headers={"Retry-After": "3"})
    api, policy = serve(Reply(body=b"shell"), busy, shell_unless_rendered), {"escalate": True}
    settings = {
        **through(api),
        "JOBDIR": "job",
        "RETRYWISE_POLICY": policy | {"expect_text": "hat"},
    }
    assert crawl(tmp_path, [PAGE], **settings, CLOSESPIDER_TIMEOUT=1.5).pages == []
    assert [it["body"] for it in crawl(tmp_path, [], **settings).pages] == ["hats"]
    assert [it.query.get("js_render") for it in api.seen] == [None, "true", "true"]


def test_it_fails_over_from_a_proxy_and_a_spent_account(
    tmp_path: Path, serve: Serve, monkeypatch: pytest.MonkeyPatch
) -> None:
    proxy, main, spare = serve(403), serve(problem(402, "AUTH004")), serve(200)
    monkeypatch.setenv("OWN_PROXY", proxy.url.replace("//", "//user:proxy-password@"))
    monkeypatch.setenv("ZENROWS_API_KEY", KEY)
    (tmp_path / "policy.toml").write_text(OWN_PROXY + accounts(main, spare))
    seen = crawl(tmp_path, ["http://shop.test/"], RETRYWISE_POLICY="policy.toml")
    assert ([it["body"] for it in seen.pages], seen.closed) == (["page"], "finished")
    assert (proxy.seen[0].path, len(proxy.seen)) == ("http://shop.test/", 1)
    assert proxy.seen[0].headers["Proxy-Authorization"]
    assert [it.query["apikey"] for it in main.seen] == [KEY]
    assert [it.query for it in spare.seen] == [{"api_key": SPARE_KEY, "url": "http://shop.test/"}]
    assert not main.seen[0].headers["Proxy-Authorization"]
    assert SPARE_KEY not in seen.log
    assert "proxy-password" not in seen.log


@pytest.mark.parametrize("through_an_api", [True, False])
def test_a_second_crawl_follows_its_links_in_the_cache(
    serve: Serve, tmp_path: Path, through_an_api: bool
) -> None:
    html = {"Content-Type": "text/html", "Content-Encoding": "gzip"}
    link = Reply(body=gzip.compress(b'<a class="next" href="/2">next</a>'), headers=html)
    server = serve(link, 200)
    first = PAGE if through_an_api else server.url
    api = {"RETRYWISE_API_KEY": KEY, "RETRYWISE_BASE_URL": server.url} if through_an_api else {}
    policy = {"cache": str(tmp_path / "cache")}
    bought = crawl(tmp_path, [first], RETRYWISE_POLICY=policy, **api)
    offline = {**policy, "offline": True}
    again = crawl(tmp_path, [first, f"{first}new"], RETRYWISE_POLICY=offline, **api)
    assert again.pages == bought.pages
    assert (again.stats["retrywise/cached"], len(server.seen)) == (2, 2)
    assert again.reasons == {"offline": 1}


@pytest.mark.parametrize("has_a_jar", [True, False])
def test_a_crawl_with_cookies_fetches_again_a_page_that_sets_one(
    serve: Serve, tmp_path: Path, has_a_jar: bool
) -> None:
    api = serve(Reply(headers={"Zr-Set-Cookie": "currency=EUR"}))
    policy = {"cache": str(tmp_path / "cache")}
    for _ in range(2):
        crawl(tmp_path, [PAGE], **through(api), RETRYWISE_POLICY=policy, COOKIES_ENABLED=has_a_jar)
    assert len(api.seen) == (2 if has_a_jar else 1)


def test_the_cache_keeps_proxies_apart(serve: Serve, tmp_path: Path) -> None:
    us, de = serve(Reply(body=b"us")), serve(Reply(body=b"de"))
    for proxy, body in [(us, "us"), (de, "de"), (us, "us")]:
        request = {"url": us.url, "meta": {"proxy": proxy.url}}
        seen = crawl(tmp_path, [request], RETRYWISE_POLICY={"cache": str(tmp_path / "cache")})
        assert seen.pages[0]["body"] == body
    assert len(us.seen) == 1


def test_the_cache_keeps_the_environments_proxies_apart(
    serve: Serve, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    for name in ("http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    site, policy = serve(), {"cache": str(tmp_path / "cache")}
    for body in ("us", "de"):
        monkeypatch.setenv("https_proxy", serve(Reply(body=body.encode())).url)
        assert crawl(tmp_path, [site.url], RETRYWISE_POLICY=policy).pages[0]["body"] == body


def test_a_paced_host_keeps_its_rate_and_holds_up_no_other(tmp_path: Path, serve: Serve) -> None:
    slow, other = serve(200), serve(200)
    urls = [f"{server.url}{n}" for server in (slow, other) for n in range(20)]
    policy = {"hosts": {urlsplit(slow.url).netloc: {"rate": "5/s"}}}
    assert len(crawl(tmp_path, urls, CONCURRENT_REQUESTS=2, RETRYWISE_POLICY=policy).pages) == 40
    assert slow.seen[-1].at - slow.seen[0].at > 3.6
    assert other.seen[-1].at < slow.seen[12].at


with_and_without_a_jobdir = pytest.mark.parametrize(
    "queue", [{}, {"JOBDIR": "job"}], ids=["memory", "jobdir"]
)


@with_and_without_a_jobdir
def test_a_paced_host_listed_last_is_started_early(
    tmp_path: Path, serve: Serve, queue: dict[str, str]
) -> None:
    # Scrapy reads on through the start requests only once the slots are full.
    api = serve(Reply(delay=0.3))
    seen = crawl(tmp_path, FORTY_HOSTS, **through(api), **queue, RETRYWISE_POLICY={"hosts": PACED})
    assert len(seen.pages) == len(api.seen) == len(FORTY_HOSTS)
    assert paced_turns(api)[0] < 60
    assert seen.stats["scheduler/dequeued"] == len(FORTY_HOSTS)


@with_and_without_a_jobdir
def test_requests_go_by_scrapys_priorities(
    tmp_path: Path, serve: Serve, queue: dict[str, str]
) -> None:
    site, priorities = serve(200), [0, 3, -2, 7, 1, 5]
    requests = [{"url": f"{site.url}{each}", "priority": each} for each in priorities]
    crawl(tmp_path, requests, **queue, CONCURRENT_REQUESTS=1)
    # The first leaves before the spider has yielded the others.
    assert [int(seen.path[1:]) for seen in site.seen] == [0, 7, 5, 3, 1, -2]


@with_and_without_a_jobdir
def test_links_are_followed_depth_first_and_before_start_requests(
    tmp_path: Path, serve: Serve, queue: dict[str, str]
) -> None:
    def page(seen: Seen) -> Reply:
        links = b"".join(b'<a class="next" href="/%s">' % name for name in (b"a", b"b", b"c"))
        body = links if seen.path == "/0" else b"page"
        return Reply(body=body, headers={"Content-Type": "text/html"}, delay=0.2)

    site = serve(page)
    crawl(tmp_path, [f"{site.url}{n}" for n in range(4)], **queue, CONCURRENT_REQUESTS=1)
    # The second start request leaves while the first one's links are still being read.
    assert "".join(seen.path[1:] for seen in site.seen).replace("1", "") == "0cba23"


def test_lazy_start_requests_stay_lazy(tmp_path: Path, serve: Serve) -> None:
    api, urls = serve(Reply(delay=0.1)), [f"{PAGE}/{n}" for n in range(2000)]
    settings = {"LAZY_START": True, "RETRYWISE_POLICY": {"concurrency": 4}, **through(api)}
    seen = crawl(tmp_path, urls, **settings, CLOSESPIDER_PAGECOUNT=30)
    assert 30 <= len(seen.pages) <= seen.stats["started"] < 100


def test_a_host_that_gives_only_bad_pages_is_closed_and_the_rest_go_on(
    tmp_path: Path, serve: Serve
) -> None:
    api = serve(lambda seen: Reply(body=b"shell" if "bad" in seen.query["url"] else b"hats"))
    urls = [f"https://{host}.test/{n}" for host in ("bad", "good") for n in range(100)]
    policy = {"expect_text": "hats", "breaker": {"enabled": False}}
    seen = crawl(tmp_path, urls, **through(api), RETRYWISE_POLICY=policy)
    assert (len(seen.pages), len(seen.errors), seen.closed) == (100, 100, "retrywise_gave_up")
    assert len(seen.set_aside) == seen.reasons["skipped"] == 200 - len(api.seen) > 60
    assert "Nothing more is sent to bad.test" in seen.log


def test_a_page_comes_out_of_its_envelope_or_is_an_error(tmp_path: Path, serve: Serve) -> None:
    api = serve(zyte(b"\0\xff"), Reply(body=b"torn"))
    settings = {"RETRYWISE_PROVIDER": "zyte", "CONCURRENT_REQUESTS": 1, **through(api)}
    crawled = crawl(tmp_path, [f"{PAGE}/1", f"{PAGE}/2"], **settings)
    [page] = crawled.pages
    assert (page["url"], page["body"]) == ("https://shop.test/moved", "\0\xff")
    assert [(it["failure"], it["body"]) for it in crawled.errors] == [
        ("unreadable-envelope", "torn")
    ]
    assert [it.method for it in api.seen] == ["POST"] * 2


def test_a_large_page_is_downloaded_and_paid_for_once(tmp_path: Path, serve: Serve) -> None:
    api = serve(scrapfly_link("/1"), 503, Reply(body=b"large"))
    crawled = crawl(tmp_path, [PAGE], RETRYWISE_PROVIDER="scrapfly", **through(api))
    assert [(it["url"], it["body"]) for it in crawled.pages] == [(PAGE, "large")]
    assert (crawled.stats["retrywise/credits"], crawled.stats["retrywise/tries"]) == (31, 1)
    assert [it.path for it in api.seen[1:]] == [f"/1?key={KEY}"] * 2
    assert KEY not in crawled.log


def test_a_vendors_own_headers_are_not_set_aside(tmp_path: Path, serve: Serve) -> None:
    params = {"headers": {"Cookie": "sid=hunter2hunter2"}, "mobile": True}
    settings = {"RETRYWISE_PROVIDER": "firecrawl", "RETRYWISE_PARAMS": params}
    crawled = crawl(tmp_path, [PAGE], **settings, **through(serve(400)))
    assert [it["params"] for it in crawled.set_aside] == [{"mobile": "true"}]


def test_the_provider_may_be_a_file(tmp_path: Path, sandbox: StartSandbox) -> None:
    api = sandbox("--api", "oxylabs", "--latency", "1ms")
    settings = {"RETRYWISE_PROVIDER": str(OXYLABS), "RETRYWISE_BASE_URL": api.url}
    crawled = crawl(tmp_path, [PAGE], OXYLABS_LOGIN=f"me:{KEY}", **settings)
    assert [it["body"][:9].lower() for it in crawled.pages] == ["<!doctype"]
    assert "the provider file for oxylabs sends" in crawled.log


def test_requests_that_differ_only_in_their_parameters_are_not_duplicates(
    tmp_path: Path, serve: Serve
) -> None:
    api, countries = serve(200), ["us", "de", "us"]
    params = [{"premium_proxy": True, "proxy_country": country} for country in countries]
    requests = [{"url": PAGE, "meta": {"retrywise_params": each}} for each in params]
    for _ in range(2):
        assert len(crawl(tmp_path, requests, **through(api), HTTPCACHE_ENABLED=True).pages) == 2
    assert sorted(seen.query["proxy_country"] for seen in api.seen) == ["de", "us"]
