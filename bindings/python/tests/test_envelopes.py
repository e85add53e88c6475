"""Provider files, and APIs that wrap their pages, in the ZenRows client."""

import json
import pickle
import shutil

import pytest
import requests
from retrywise import Policy, PolicyError, ZenRowsClient
from servers import KEY, OXYLABS, SPARE_KEY, Reply, accounts, problem, scrapfly_link, zyte

PAGE = "https://shop.test/hats"


def test_a_failover_to_zyte_gives_the_targets_own_answer(serve):
    main, spare = serve(problem(402, "AUTH004")), serve(zyte(b"\0\xff"), zyte(b"gone", 404))
    seen = []
    checks = Policy(reject_if={"never": lambda page: seen.append(page.body)})
    policy = checks.over(Policy.from_toml(accounts(main, spare, "zyte")))
    with ZenRowsClient(KEY, policy=policy) as client:
        page, gone = client.get(PAGE), client.post(PAGE, data={"a": 1})
    assert (page.status_code, page.content, page.headers["X-Site"]) == (200, b"\0\xff", "1")
    assert (gone.status_code, gone.content, seen) == (404, b"gone", [b"\0\xff"])
    assert [(it.method, it.path) for it in spare.seen] == [("POST", "/")] * 2
    posted = json.loads(spare.seen[1].body)
    assert (posted["httpRequestMethod"], posted["httpRequestBody"]) == ("POST", "YT0x")
    assert "form-urlencoded" in posted["customHttpRequestHeaders"][0]["value"]
    assert "Authorization" not in page.request.headers


def test_an_envelope_that_cannot_be_read_is_an_error_that_holds_it(serve):
    spare = serve(Reply(body=f"torn {SPARE_KEY}".encode()))
    policy = Policy.from_toml(accounts(serve(problem(402, "AUTH004")), spare, "zyte"))
    with (
        ZenRowsClient(KEY, policy=policy) as client,
        pytest.raises(requests.RequestException) as raised,
    ):
        client.get(PAGE)
    assert raised.value.response.text == f"torn {'*' * len(SPARE_KEY)}"
    assert (raised.value.report.credits_uncertain, len(spare.seen)) == (1, 1)


def test_a_large_page_is_downloaded_and_paid_for_once(serve):
    script = scrapfly_link("/1"), 503, Reply(fault="cut"), Reply(body=b"large")
    spare = serve(*script, scrapfly_link("/2"), 404)
    policy = Policy.from_toml(accounts(serve(problem(402, "AUTH004")), spare, "scrapfly"))
    with ZenRowsClient(KEY, policy=policy) as client:
        page = client.post(PAGE, data={"a": 1})
        with pytest.raises(requests.RequestException, match="could not be downloaded") as raised:
            client.get(PAGE)
    assert (page.content, page.report.credits, len(page.report.tries)) == (b"large", 31, 2)
    gets = [(it.method, it.path, it.body) for it in spare.seen[1:4]]
    assert gets == [("GET", f"/1?key={SPARE_KEY}", b"")] * 3
    assert (raised.value.response.json()["result"]["content"], len(spare.seen)) == ("/2", 6)


def test_an_account_names_a_file_beside_its_policy(serve, sandbox, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("SPARE_KEY", f"me:{SPARE_KEY}")
    spare, path = sandbox("--api", "oxylabs", "--latency", "1ms"), tmp_path / "policy.toml"
    path.write_text(accounts(serve(problem(402, "AUTH004")), spare, "mine.toml"))
    with pytest.raises(PolicyError, match=r"line 7: provider file .*mine\.toml"):
        Policy.from_file(path)
    shutil.copy(OXYLABS, tmp_path / "mine.toml")
    with (tmp_path / "mine.toml").open("a") as file:
        file.write("# No other test has used this text.\n")
    for _ in range(2):
        with ZenRowsClient(
            KEY, policy=pickle.loads(pickle.dumps(Policy.from_file(path)))
        ) as client:
            assert "stand-in" in client.get(PAGE).text
    assert caplog.text.count(f"sends the key in SPARE_KEY to {spare.url}") == 1
