"""Clients with no retries of their own get the policy by changing their base URL."""

import http.client
import io
import os
import shutil
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
import requests
from scraperapi_sdk import ScraperAPIClient
from servers import BINARY, KEY, Reply, problem
from zenrows import ZenRowsClient

URL = "https://shop.test/item?a=1&b=two words"


@dataclass
class Answer:
    status: int
    body: bytes
    tries: str
    reason: str


def program(name):
    if path := shutil.which(name):
        return path
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def answer_of(*command):
    """Runs a program that prints an HTTP answer, head and body."""
    env = {"ZENROWS_API_KEY": KEY}
    output = io.BytesIO(subprocess.run(command, env=env, capture_output=True, check=True).stdout)
    status = int(output.readline().split()[1])
    headers = http.client.parse_headers(output)
    return Answer(status, output.read(), headers["Retrywise-Tries"], headers["Retrywise-Reason"])


@pytest.fixture(scope="session")
def python():
    def fetch(base_url, url):
        got = ZenRowsClient(KEY, retries=0, base_url=base_url).fetch(url)
        tries, reason = got.headers["Retrywise-Tries"], got.headers["Retrywise-Reason"]
        return Answer(got.status_code, got.content, tries, reason)

    return fetch


@pytest.fixture(scope="session")
def curl():
    command = [program("curl"), "-qsSiG", "-d", f"apikey={KEY}", "--data-urlencode"]
    return lambda base_url, url: answer_of(*command, f"url={url}", base_url)


@pytest.fixture(scope="session")
def go(tmp_path_factory):
    binary = tmp_path_factory.mktemp("go") / "fetch"
    offline = {"GOTOOLCHAIN": "local", "GOPROXY": "off"}
    command = [program("go"), "build", "-o", binary, Path(__file__).parent / "go" / "main.go"]
    subprocess.run(command, env=os.environ | offline, check=True)
    return lambda base_url, url: answer_of(binary, base_url, url)


@pytest.fixture(params=["python", "curl", "go"])
def fetch(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def gateway(cleanup):
    def start(api, *flags):
        command = [BINARY, "serve", "--listen", "127.0.0.1:0", "--base-url", api.url, *flags]
        state = {"XDG_STATE_HOME": cleanup.enter_context(tempfile.TemporaryDirectory())}
        process = subprocess.Popen(command, env=state, stdout=subprocess.PIPE, text=True)
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        return process.stdout.readline().strip()

    return start


def test_free_failures_are_retried(fetch, gateway, scripted):
    api = scripted(problem(503, "RESP009"), 502, 200)
    assert fetch(gateway(api, "--max-wait", "50ms"), URL) == Answer(200, b"page", "3", "success")
    assert [(seen.query["url"], seen.query["apikey"]) for seen in api.seen] == [(URL, KEY)] * 3


def test_a_block_comes_through_unchanged_and_is_not_retried(fetch, gateway, scripted):
    blocked = problem(422, "RESP001")
    api = scripted(blocked, 200)
    assert fetch(gateway(api), URL) == Answer(422, blocked.body, "1", "permanent")
    assert len(api.seen) == 1


def test_what_may_have_been_charged_is_not_sent_again(fetch, gateway, scripted):
    api = scripted(Reply(fault="reset"), 200)
    answer = fetch(gateway(api), URL)
    assert (answer.status, answer.reason, len(api.seen)) == (424, "maybe_charged", 1)


def test_the_spend_cap_holds(fetch, gateway, sandbox):
    api = sandbox("healthy", "--latency", "0")
    base_url = gateway(api, "--max-credits", "2")
    assert [fetch(base_url, url).reason for url in api.urls(3)] == ["success"] * 2 + ["spend_cap"]
    assert api.bill()["credits"] == 2


def test_three_languages_share_two_slots(python, curl, go, gateway, sandbox):
    api = sandbox("small-plan")
    base_url, urls = gateway(api), api.urls(18)
    with ThreadPoolExecutor(len(urls)) as pool:
        answers = pool.map(lambda fetch, url: fetch(base_url, url), [python, curl, go] * 6, urls)
    assert all(f">{url}<".encode() in got.body for url, got in zip(urls, answers, strict=True))
    bill = api.bill()
    assert (bill["credits"], bill["over_limit"]) == (18, 0)


def test_a_paid_page_outlives_the_python_clients_timeout(gateway, scripted):
    answer = threading.Event()
    api = scripted(Reply(until=answer), Reply(body=b"bought again"))
    base_url = gateway(api)
    client = ZenRowsClient(KEY, retries=0, base_url=base_url)
    with pytest.raises(requests.Timeout):
        client.fetch(URL, timeout=2)
    # Time for the gateway to see that its caller has left.
    answer.wait(0.5)
    answer.set()
    assert (client.fetch(URL).content, len(api.seen)) == (b"page", 1)


@pytest.mark.parametrize("slash", ["", "/"])
def test_scraperapis_client_takes_the_base_url_with_or_without_its_slash(gateway, scripted, slash):
    api = scripted()
    base_url = gateway(api, "--provider", "scraperapi").rstrip("/") + slash
    client = ScraperAPIClient(KEY, api_endpoint=base_url)
    assert client.get(URL) == b"page"
    assert client.make_request(endpoint="account").content == b"page"
    assert client.make_request(endpoint="", url=URL).headers["Retrywise-Reason"] == "success"
    assert [seen.path.split("?")[0] for seen in api.seen] == ["/", "/account", "/"]
