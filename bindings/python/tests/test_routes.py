"""Routes, money and page checks in the clients and the adapters."""

import asyncio
import json
import logging
import pickle
from decimal import Decimal

import pytest
import requests
from retrywise import Policy, PolicyError, ZenRowsClient
from retrywise.requests import RetryAdapter
from servers import KEY, SPARE_KEY, Reply, accounts, problem, shell_unless_rendered

PAGE = "https://shop.test/hats"
CLIMB = Policy(escalate=True, expect_text="hats", price_per_1000=Decimal("0.28"))


@pytest.fixture(params=["get", "get_async"])
def get(request):
    def call(client, *args, **kwargs):
        result = getattr(client, request.param)(*args, **kwargs)
        return asyncio.run(result) if asyncio.iscoroutine(result) else result

    return call


def test_it_climbs_past_a_shell_and_learns_where_to_start(serve, get):
    api = serve(shell_unless_rendered)
    with ZenRowsClient(KEY, base_url=api.url, policy=CLIMB) as client:
        reports = [get(client, f"{PAGE}/{n}").report for n in range(20)]
    assert [it.route for it in reports[0].tries] == ["basic", "js"]
    assert (reports[0].route, reports[0].cost) == ("js", Decimal("0.00168"))
    assert json.loads(json.dumps(reports[0].to_dict()))["tries"][1]["cost"] == "0.0014"
    assert {it.reason for it in reports} == {"success"}
    assert sum(len(it.tries) for it in reports[10:]) <= 11
    assert client.usage().cost == sum(it.cost for it in reports)


def test_the_money_cap_stops_a_climb_and_keeps_the_last_answer(serve, get):
    api = serve(Reply(body=b"shell"))
    client = ZenRowsClient(KEY, base_url=api.url, policy=Policy(max_cost=0.002).over(CLIMB))
    response = get(client, PAGE)
    assert (response.report.reason, response.text, len(api.seen)) == ("spend_cap", "shell", 2)


def test_a_free_refusal_does_not_push_out_a_paid_page(serve, get):
    api = serve(Reply(body=b"shell"), problem(422, "RESP001"))
    response = get(ZenRowsClient(KEY, base_url=api.url, policy=CLIMB), PAGE)
    assert (response.text, [it.status for it in response.report.tries[:2]]) == ("shell", [200, 422])


def test_each_account_gets_only_its_own_key_and_words(serve, get, caplog):
    main, spare = serve(problem(402, "AUTH004")), serve(200)
    client = ZenRowsClient(KEY, policy=Policy.from_toml(accounts(main, spare, "scrapingbee")))
    client.requests_session.headers["X-Gateway-Token"] = "for the client's own address"
    with caplog.at_level(logging.DEBUG):
        response = get(client, PAGE, {"premium_proxy": True})
    assert [it.route for it in response.report.tries] == ["main", "spare"]
    assert (response.report.reason, response.text) == ("success", "page")
    [first], [second] = main.seen, spare.seen
    assert (first.query["apikey"], first.headers["Authorization"]) == (KEY, None)
    assert second.headers["Authorization"] == f"Bearer {SPARE_KEY}"
    assert (second.query["url"], second.query["premium_proxy"]) == (PAGE, "true")
    assert KEY not in f"{second.path}{second.headers}"
    assert "X-Gateway-Token" not in second.headers
    shown = f"{caplog.text}{response.url}{response.request.url}{response.request.headers}"
    assert KEY not in shown
    assert SPARE_KEY not in shown


def test_a_body_and_headers_follow_to_another_provider(serve):
    main, spare = serve(problem(402, "AUTH004")), serve(200)
    client = ZenRowsClient(KEY, policy=Policy.from_toml(accounts(main, spare, "scrapingbee")))
    client.post(PAGE, headers={"Referer": "https://a.test/"}, data=b"size=7")
    [first], [second] = main.seen, spare.seen
    assert (first.query["custom_headers"], first.headers["Referer"]) == ("true", "https://a.test/")
    assert (second.body, second.query["forward_headers"]) == (b"size=7", "true")
    assert [name for name in second.headers if name.lower().startswith("spb-")] == ["spb-referer"]


def test_every_key_is_blanked_in_an_error(serve, get):
    echo = Reply(401, f"{KEY} {SPARE_KEY}".encode(), {"X-Echo": SPARE_KEY})
    client = ZenRowsClient(KEY, policy=Policy.from_toml(accounts(serve(echo), serve(echo))))
    response = get(client, PAGE)
    assert (response.report.reason, response.report.route) == ("account", "spare")
    assert set(response.text + response.headers["X-Echo"]) == {"*", " "}


def test_what_cannot_be_honoured_is_refused_at_once(serve, monkeypatch):
    api = serve()
    policy = Policy.from_toml(accounts(api, api))
    with pytest.raises(PolicyError, match="each has its own address"):
        ZenRowsClient(KEY, base_url=api.url, policy=policy)
    with pytest.raises(PolicyError, match="no direct account"):
        ZenRowsClient(KEY, policy=Policy.from_toml('[accounts.own]\nprovider = "direct"'))
    with pytest.raises(PolicyError, match="max_cost needs a price"):
        ZenRowsClient(KEY, base_url=api.url, policy=Policy(max_cost=1))
    monkeypatch.delenv("SPARE_KEY")
    with pytest.raises(PolicyError, match="needs SPARE_KEY"):
        ZenRowsClient(KEY, policy=policy)
    assert api.seen == []


def test_the_adapters_for_requests_and_httpx_refuse_routes(serve):
    httpx = pytest.importorskip("retrywise.httpx")
    listed = Policy.from_toml(accounts(serve(), serve()))
    for adapter in RetryAdapter, httpx.RetryTransport, httpx.AsyncRetryTransport:
        for policy in Policy(escalate=True), Policy(js_render=True), listed:
            with pytest.raises(PolicyError, match="can take no routes"):
                adapter(policy)


def test_a_hosts_options_are_sent(serve):
    api, own = serve(), {"js_render": True, "params": {"block_resources": ["image", "font"]}}
    ZenRowsClient(KEY, base_url=api.url, policy=Policy(hosts={"shop.test": own})).get(PAGE)
    assert api.seen[0].query.items() >= {("js_render", "true"), ("block_resources", "image,font")}


@pytest.mark.parametrize(
    ("body", "reason"), [('🎩 then 1,299 "net"', "success"), ("🎩", "bad_page")]
)
def test_each_item_of_a_list_is_a_text_of_its_own(serve, body, reason):
    api, policy = serve(Reply(body=body.encode())), Policy(expect_text=['1,299 "net"', "🎩"])
    assert ZenRowsClient(KEY, base_url=api.url, policy=policy).get(PAGE).report.reason == reason


def is_a_shell(page):
    return (page.url, page.status, page.headers["content-length"]) == (PAGE, 200, "5")


def test_a_callback_rejects_a_page_and_keeps_its_charge(serve, get):
    api = serve(shell_unless_rendered)
    policy = pickle.loads(pickle.dumps(Policy(reject_if={"shell": is_a_shell})))
    response = get(ZenRowsClient(KEY, base_url=api.url, policy=policy), PAGE)
    report = response.report
    assert (report.reason, report.tries[0].code, report.credits) == ("bad_page", "shell", 1)
    assert (response.text, len(api.seen)) == ("shell", 1)
    climbing = ZenRowsClient(KEY, base_url=api.url, policy=Policy(escalate=True).over(policy))
    assert get(climbing, PAGE).text == "hats"


def test_a_callback_that_raises_loses_no_page(serve, get, caplog):
    api, policy = serve(), Policy(escalate=True, reject_if={"broken": lambda _: 1 / 0})
    response = get(ZenRowsClient(KEY, base_url=api.url, policy=policy), PAGE)
    assert (response.report.reason, response.text, len(api.seen)) == ("success", "page", 1)
    assert "ZeroDivisionError" in caplog.text
    with pytest.raises(PolicyError, match="functions by name"):
        Policy(reject_if=is_a_shell)


CHECKS = [Policy(expect_text="page"), Policy(reject_if={"empty": lambda page: not page.body})]


@pytest.mark.parametrize("policy", CHECKS)
def test_a_streamed_page_is_read_for_its_checks(serve, policy):
    session = requests.Session()
    session.mount("http://", RetryAdapter(policy))
    response = session.get(serve().url, stream=True)
    assert (response.report.reason, response.raw.read()) == ("success", b"page")


@pytest.mark.parametrize("policy", CHECKS)
def test_a_streamed_page_is_read_for_its_checks_with_httpx(serve, policy):
    httpx, ours = map(pytest.importorskip, ["httpx", "retrywise.httpx"])
    response = httpx.Client(transport=ours.RetryTransport(policy, stream=True)).get(serve().url)
    assert (response.report.reason, response.text) == ("success", "page")


def test_a_huge_policy_file_is_refused_unread(tmp_path):
    with (path := tmp_path / "huge.toml").open("wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(PolicyError, match=r"huge\.toml.*is it the right file"):
        Policy.from_file(path)
