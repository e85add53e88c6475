"""Odd answers: an adapter gets whatever its library gets, and bytes that were paid for are kept."""

import asyncio
import gzip
import pickle
import zlib

import brotli
import httpx
import pytest
import requests
from retrywise import Policy, ZenRowsClient, report_of
from retrywise.httpx import AsyncRetryTransport, RetryTransport
from retrywise.requests import RetryAdapter
from servers import KEY, Reply, serving_tls

PAGE = b"<html>the page</html>"
# One frame, with one block that is stored as it is.
ZSTD = bytes.fromhex("28b52ffd2015a90000") + PAGE
DAMAGED = gzip.compress(PAGE)[:10] + b"\xff" * 10
ONCE = Policy(retries=0)
FAILURES = (requests.RequestException, httpx.RequestError)


def answer(*headers, body=PAGE, status=b"HTTP/1.1 200 OK"):
    lines = [status, b"Content-Length: %d" % len(body), b"Connection: close", *headers]
    return b"\r\n".join(lines) + b"\r\n\r\n" + body


CODED = {
    "gzip": answer(b"Content-Encoding: gzip", body=gzip.compress(PAGE)),
    "deflate": answer(b"Content-Encoding: deflate", body=zlib.compress(PAGE)),
    "bare deflate": answer(b"Content-Encoding: deflate", body=zlib.compress(PAGE)[2:-4]),
    "no checksum": answer(b"Content-Encoding: deflate", body=zlib.compress(PAGE)[:-4]),
    "brotli": answer(b"Content-Encoding: br", body=brotli.compress(PAGE)),
    "two layers": answer(b"Content-Encoding: gzip, br", body=brotli.compress(gzip.compress(PAGE))),
    **{
        f"plain, labelled {label}": answer(b"Content-Encoding: " + label.encode())
        for label in ("gzip", "deflate", "br", "zstd", "utf-8", "identity")
    },
}
ODD = {
    **CODED,
    "zstd": answer(b"Content-Encoding: zstd", body=ZSTD),
    "unknown coding": answer(b"Content-Encoding: secret", body=b"\0\1\2"),
    "space in a name": answer(b"X Y: 1"),
    "space before a colon": answer(b"X : 1"),
    "folded value": answer(b"X: 1", b" 2"),
    "empty name": answer(b": 1"),
    "non-ASCII": answer("Ñ: é".encode(), b"X: \xff"),
    "control byte": answer(b"X: \x01"),
    "large header": answer(b"X: " + b"a" * 60_000),
    "many headers": answer(*[b"X: 1"] * 500),
    "two spaces": answer(status=b"HTTP/1.1  200 OK"),
    "no reason": answer(status=b"HTTP/1.1 200"),
    "bare line feeds": answer().replace(b"\r\n", b"\n"),
    "interim": b"HTTP/1.1 100 Continue\r\n\r\n" + answer(),
    "no length": b"HTTP/1.0 200 OK\r\n\r\n" + PAGE,
    "status 999": answer(status=b"HTTP/1.1 999 No"),
    "damaged redirect": answer(
        b"Location: /next", b"Content-Encoding: gzip", body=DAMAGED, status=b"HTTP/1.1 302 Found"
    ),
    "cut redirect": answer(b"Location: /next", status=b"HTTP/1.1 302 Found")[:-3],
}


def with_requests(url, adapter=RetryAdapter):
    with requests.Session() as session:
        if adapter:
            session.mount(url.partition("//")[0] + "//", adapter(ONCE))
        return session.get(url, timeout=10)


def with_httpx(url, adapter=RetryTransport):
    with httpx.Client(transport=adapter and adapter(ONCE), follow_redirects=True) as client:
        return client.get(url)


def with_async_httpx(url):
    async def main():
        async with httpx.AsyncClient(transport=AsyncRetryTransport(ONCE)) as client:
            return await client.get(url)

    return asyncio.run(main())


def with_the_client(url):
    return ZenRowsClient(KEY, base_url=url).get("https://shop.test/")


@pytest.fixture(params=[with_requests, with_httpx, with_async_httpx, with_the_client])
def get(request):
    return request.param


@pytest.mark.parametrize("get", [with_requests, with_httpx])
def test_an_adapter_gets_whatever_its_library_gets(serve, get):
    def pages(**options):
        for name, raw in ODD.items():
            try:
                response = get(serve(Reply(raw=raw), 200).url, **options)
                yield name, response.status_code, response.content
            except FAILURES:
                pass

    stock = set(pages(adapter=None))
    assert len(stock) > 10
    assert stock - set(pages()) == set()


@pytest.mark.parametrize("name", CODED)
def test_a_page_is_decoded_as_it_is_and_not_as_it_is_labelled(serve, get, name):
    response = get(serve(Reply(raw=CODED[name])).url)
    assert (response.content, response.report.reason) == (PAGE, "success")


def test_a_page_that_cannot_be_decoded_comes_with_its_error(serve, get):
    with pytest.raises(FAILURES) as raised:
        get(serve(Reply(body=DAMAGED, headers={"Content-Encoding": "gzip"})).url)
    assert [each.failure for each in report_of(raised.value).tries] == ["undecodable"]
    assert raised.value.response.content == DAMAGED


def test_tls_that_ends_without_close_notify_ends_a_page(serve, get, monkeypatch):
    with serving_tls(monkeypatch) as ca:
        monkeypatch.setenv("SSL_CERT_FILE", ca)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", ca)
        response = get(serve(Reply(raw=ODD["no length"])).url.replace("http", "https"))
    assert (response.content, len(response.report.tries)) == (PAGE, 1)


def test_the_client_passes_no_unknown_coding_off_as_the_page(serve):
    with pytest.raises(requests.exceptions.ContentDecodingError, match="not known") as raised:
        with_the_client(serve(Reply(raw=ODD["unknown coding"])).url)
    assert raised.value.response.content == b"\0\1\2"


def test_an_error_is_judged_by_its_status_though_its_body_is_damaged(serve, get):
    assert get(serve(Reply(404, DAMAGED, {"Content-Encoding": "gzip"})).url).status_code == 404


@pytest.mark.parametrize(
    ("raw", "failure"),
    [
        (b"not HTTP\r\n\r\n", "malformed-answer"),
        (answer(b"Content-Length: 1"), "malformed-answer"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nxyz\r\n", "malformed-answer"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n", "cut-body"),
        (answer()[:-3], "cut-body"),
    ],
)
def test_a_malformed_answer_is_not_taken_for_a_cut_one(serve, get, raw, failure):
    with pytest.raises(FAILURES) as raised:
        get(serve(Reply(raw=raw)).url)
    assert [each.failure for each in report_of(raised.value).tries] == [failure]


def test_a_pickled_response_keeps_its_report(serve, get):
    response = get(serve().url)
    twice = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(response))))
    assert (twice.report, twice.content) == (response.report, b"page")


def test_an_error_that_is_streamed_can_be_read_raw(serve):
    body, session = gzip.compress(PAGE), requests.Session()
    session.mount("http://", RetryAdapter())
    site = serve(Reply(404, body, {"Content-Encoding": "gzip", "Set-Cookie": "a=1"}))
    assert session.get(site.url, stream=True).raw.read() == body
    assert session.cookies["a"] == "1"
