"""What code and tests that were written for the official `zenrows` package rely on."""

import asyncio
import pickle
from unittest import mock

import pytest
import requests
from retrywise import Policy, PreparedDomainError, ZenRowsClient, is_no_data_extracted
from servers import KEY, Reply, problem

PAGE = "https://shop.test/"


@pytest.mark.parametrize("suffix", ["", "_async"])
@pytest.mark.parametrize("patched", ["class", "instance", "session"])
def test_a_patched_session_sees_the_call_and_nothing_is_sent(serve, suffix, patched):
    api = serve()
    client = ZenRowsClient(KEY, base_url=api.url)
    if patched == "session":
        client.requests_session = mock.MagicMock()
    owner = requests.Session if patched == "class" else client.requests_session
    with mock.patch.object(owner, "request") as request:
        result = getattr(client, "extract" + suffix)(PAGE, {"wait": 5}, timeout=3)
        result = asyncio.run(result) if suffix else result
    params = {"url": PAGE, "apikey": KEY, "wait": 5, "extract": "auto", "mode": "auto"}
    request.assert_called_once_with(
        "GET", api.url, params=params, headers=mock.ANY, data=None, timeout=3
    )
    assert (result, api.seen) == (request.return_value, [])


def test_a_traced_session_still_retries(serve):
    client = ZenRowsClient(KEY, base_url=serve(503, 200).url, retry_max_wait=0.002)
    send = requests.Session.send
    with mock.patch.object(requests.Session, "send", autospec=True, side_effect=send) as traced:
        assert len(asyncio.run(client.get_async(PAGE)).report.tries) == 2
    assert traced.call_count == 1


def test_retries_can_be_set(serve):
    api = serve(503)
    client = ZenRowsClient(KEY, base_url=api.url, retry_max_wait=0.002)
    client.retries = 4
    client.get(PAGE)
    assert (client.retries, len(api.seen)) == (4, 5)


def test_any_response_can_be_asked_whether_it_has_no_data(serve):
    api = serve(problem(422, "NO_DATA_EXTRACTED"), problem(422, "RESP001"), Reply(422, b"[]"), 200)
    answers = [is_no_data_extracted(requests.get(api.url, timeout=10)) for _ in range(4)]
    assert answers == [True, False, False, False]


def test_a_domain_is_prepared_and_its_status_read(serve):
    api = serve(Reply(202, b'{"status": "preparing"}'), Reply(200, b'{"status": "ready"}'))
    client = ZenRowsClient(KEY, base_url=api.url + "v1/")
    assert client.prepare_domain("shop.test", [PAGE]) == {"status": "preparing"}
    assert asyncio.run(client.prepared_domain_status_async("a/b")) == {"status": "ready"}
    route = "/v1/extract/prepared-domains"
    assert [(it.method, it.path, it.headers["X-API-Key"]) for it in api.seen] == [
        ("POST", route, KEY),
        ("GET", f"{route}/a%2Fb", KEY),
    ]
    assert api.seen[0].body == b'{"domain": "shop.test", "example_urls": ["https://shop.test/"]}'
    with pytest.raises(ValueError, match="non-empty"):
        client.prepared_domain_status(" ")


@pytest.mark.parametrize("status", [503, 307])
def test_a_refused_preparation_is_raised_and_sent_once(serve, status):
    api = serve(Reply(status, b'{"code": "overloaded"}', {"Retry-After": "7", "Location": "/x"}))
    with pytest.raises(PreparedDomainError, match=f"{status} .*: overloaded") as raised:
        ZenRowsClient(KEY, base_url=api.url).prepare_domain("shop.test", [PAGE])
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.code, error.retry_after, len(api.seen)) == ("overloaded", 7, 1)


@pytest.mark.parametrize(
    ("arguments", "slots"),
    [
        ({}, 5),
        ({"policy": Policy(retries=1)}, 5),
        ({"policy": "pay-per-success"}, 20),
        ({"policy": "pay-per-success", "concurrency": 5}, 5),
    ],
)
def test_only_the_sdk_preset_has_the_official_concurrency(serve, arguments, slots):
    api = serve(Reply(headers={"Concurrency-Limit": "20", "Concurrency-Remaining": "19"}))
    client = ZenRowsClient(KEY, base_url=api.url, **arguments)
    client.get(PAGE)
    assert client.usage().slots == slots
