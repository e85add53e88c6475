"""Caps that outlive a client, or hold over its forked workers."""

import json
import logging
import multiprocessing
import os
import subprocess
from pathlib import Path

import pytest
import requests
from retrywise import Policy, PolicyError, ZenRowsClient
from retrywise.requests import RequestNotSent, RetryAdapter
from servers import BINARY, KEY, Reply, problem

PAGE = "https://shop.test/item"
MONTHLY = Policy(max_credits=3, spend={"period": "month"})


def client_of(server, policy):
    return ZenRowsClient(KEY, base_url=server.url, policy=policy)


def buy_all(client):
    """How many pages it gets, and the report of the call that the cap ends."""
    for bought in range(100):
        try:
            client.get(f"{PAGE}/{os.getpid()}/{bought}")
        except OSError as error:
            return bought, error.report
    raise AssertionError("no cap ended it")


def test_a_cap_with_a_period_is_shared_with_later_clients_and_the_command(serve, caplog):
    api = serve(200)
    with caplog.at_level(logging.WARNING, "retrywise"):
        client_of(api, MONTHLY).get(PAGE)
        flags = ["--base-url", api.url, "--max-credits=3", "--set=spend.period=month"]
        env = {**os.environ, "ZENROWS_API_KEY": KEY}
        subprocess.run([BINARY, "fetch", PAGE, *flags], env=env, check=True, capture_output=True)
        later = client_of(api, MONTHLY)
    assert ["started a ledger at" in record.message for record in caplog.records] == [True]
    assert later.usage().credits == 2
    bought, report = buy_all(later)
    assert (bought, report.reason, len(api.seen)) == (1, "spend_cap", 3)
    assert "3 of max_credits = 3 is spent" in report.message
    bill = subprocess.run([BINARY, "spend", "--json"], check=True, capture_output=True).stdout
    assert [row["credits"] for row in json.loads(bill)] == [3]


def test_a_damaged_ledger_is_refused(serve, tmp_path):
    (ledger := tmp_path / "ledger").write_text("torn" * 500)
    with pytest.raises(PolicyError, match="is damaged"):
        client_of(serve(200), Policy(ledger=ledger))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("period", ["none", "month"])
def test_forked_workers_keep_one_cap_with_their_parent(serve, period):
    api = serve(200)
    client = client_of(api, Policy(max_credits=20, spend={"period": period}))
    client.get(PAGE)
    fork = multiprocessing.get_context("fork")
    workers = [fork.Process(target=buy_all, args=(client,)) for _ in range(4)]
    for worker in workers:
        worker.start()
    buy_all(client)
    for worker in workers:
        worker.join()
    assert ([worker.exitcode for worker in workers], len(api.seen)) == ([0] * 4, 20)
    assert Path(os.environ["XDG_STATE_HOME"], "retrywise").exists() == (period == "month")


def test_a_paid_404_comes_from_the_cache(serve, tmp_path):
    api = serve(problem(404, "RESP002"))
    client = client_of(api, Policy("pay-per-success", cache=tmp_path))
    first, second = client.get(PAGE), client.get(PAGE)
    assert (second.status_code, second.content, len(api.seen)) == (404, first.content, 1)
    assert (second.report.missing, second.report.cached, second.report.credits) == (True, True, 0)


@pytest.mark.parametrize("stream", [False, True])
def test_a_cap_in_bytes_holds_though_the_pages_grow(serve, stream):
    site = serve(200, Reply(body=b"x" * 3_000_000))
    session, adapter = requests.Session(), RetryAdapter(policy=Policy(max_bytes="1MB"))
    session.mount("http://", adapter)
    session.get(site.url)
    with pytest.raises(RequestNotSent) as raised:
        session.get(site.url, stream=stream)
    assert raised.value.report.reason == "spend_cap"
    assert 50_000 < adapter.usage().bytes < 300_000
