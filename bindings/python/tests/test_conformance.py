"""The cases in conformance/cases.json, which the Rust and Node clients pass too."""

import asyncio
import json
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from types import SimpleNamespace
from typing import Any

import httpx
import pytest
import requests
from retrywise import Policy, ZenRowsClient, report_of
from retrywise.httpx import AsyncRetryTransport, RetryTransport
from retrywise.requests import RetryAdapter
from servers import BINARY

CASES = json.loads((BINARY.parents[2] / "conformance" / "cases.json").read_text())
FAILURES = (requests.RequestException, httpx.TransportError)


def outcome(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return call(*args, **kwargs)
    except FAILURES as error:
        return error


def with_the_client(case: Any, policy: Policy, suffix: str = "") -> Iterator[Any]:
    request = case["request"]
    name, more = request["method"].lower(), {"data": request["body"]}
    if request["extract"]:
        name, more = "extract", {"mode": request["extract"]}
    policy = policy.over(Policy("pay-per-success"))
    with ZenRowsClient(case["api_key"], base_url=case["base_url"], policy=policy) as client:

        def call() -> Any:
            method = getattr(client, name + suffix)
            result = method(request["url"], request["params"], request["headers"], **more)
            return asyncio.run(result) if suffix else result

        for _ in range(case["calls"]):
            yield outcome(call)


def with_the_async_client(case: Any, policy: Policy) -> Iterator[Any]:
    return with_the_client(case, policy, "_async")


def with_requests(case: Any, policy: Policy) -> Iterator[Any]:
    method, url, headers, body = map(case["request"].get, ["method", "url", "headers", "body"])
    with requests.Session() as session:
        session.mount(url.partition(":")[0] + "://", RetryAdapter(policy))
        for _ in range(case["calls"]):
            yield outcome(session.request, method, url, headers=headers, data=body)


def with_httpx(case: Any, policy: Policy) -> Iterator[Any]:
    method, url, headers, body = map(case["request"].get, ["method", "url", "headers", "body"])
    with httpx.Client(transport=RetryTransport(policy), timeout=None) as client:
        for _ in range(case["calls"]):
            yield outcome(client.request, method, url, headers=headers, content=body)


def with_async_httpx(case: Any, policy: Policy) -> Iterator[Any]:
    method, url, headers, body = map(case["request"].get, ["method", "url", "headers", "body"])
    client = httpx.AsyncClient(transport=AsyncRetryTransport(policy), timeout=None)
    with closing(asyncio.new_event_loop()) as loop:
        for _ in range(case["calls"]):
            call = client.request(method, url, headers=headers, content=body)
            yield outcome(loop.run_until_complete, call)
        loop.run_until_complete(client.aclose())


def with_crawlee(case: Any, policy: Policy) -> Iterator[Any]:
    """For the providers that `ZenRowsClient` does not speak for."""
    request, address = case["request"], {name: case[name] for name in ("api_key", "base_url")}
    crawlee = pytest.importorskip("retrywise.crawlee")
    client = crawlee.RetrywiseHttpClient(
        case["provider"], policy=policy, params=request["params"], **address
    )

    async def call() -> Any:
        async with client:
            fetch = client._executor.fetch(request["method"], request["url"], params=client._params)
            message = client._message(request["method"], request["url"], None, None, None)
            answer = (await client._run(fetch, message)).answer
        return SimpleNamespace(report=fetch.report(), text=answer.body.decode())

    for _ in range(case["calls"]):
        yield asyncio.run(call())


RUNNERS = {
    "scraperapi": [with_crawlee],
    "zenrows": [with_the_client, with_the_async_client],
    "direct": [with_requests, with_httpx, with_async_httpx],
}


@pytest.fixture(scope="module")
def endpoints() -> Iterator[Callable[[object], Any]]:
    """Each runner's own live copy of the cases, by name."""
    programs, cases = [], {}

    def of(runner: object) -> Any:
        if runner not in cases:
            pipe = subprocess.PIPE
            program = subprocess.Popen([BINARY.with_name("conformance")], stdin=pipe, stdout=pipe)
            programs.append(program)
            assert program.stdout
            cases[runner] = {case["name"]: case for case in json.loads(program.stdout.readline())}
        return cases[runner]

    yield of
    for program in programs:
        program.communicate()


@pytest.fixture(autouse=True)
def _no_name_resolves(monkeypatch: pytest.MonkeyPatch) -> None:
    resolve = socket.getaddrinfo

    def loopback_only(host: Any, *args: Any, **kwargs: Any) -> Any:
        if host not in ("127.0.0.1", b"127.0.0.1"):
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)


@pytest.mark.parametrize(
    ("name", "runner"),
    [(case["name"], runner) for case in CASES for runner in RUNNERS[case["provider"]]],
)
def test_case(name: str, runner: Any, endpoints: Any) -> None:
    case = endpoints(runner)[name]
    started = time.monotonic()
    *_, last = runner(case, Policy(**case["policy"]))
    took = time.monotonic() - started

    report, expected = report_of(last), dict(case["expect"])
    assert took >= expected.pop("least_seconds")
    assert expected == {
        "reason": report.reason,
        "tries": [each.failure or each.status for each in report.tries],
        "credits": report.credits,
        "credits_uncertain": report.credits_uncertain,
        "routes": expected["routes"] and [each.route for each in report.tries],
        "cost": report.to_dict()["cost"],
        "missing": report.missing,
        "fell_back": report.fell_back,
        "cached": report.cached,
        "body": last.text if report.reason == "success" else None,
        "seen": requests.get(case["seen_url"], timeout=30).json(),
    }
