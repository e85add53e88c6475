"""Each vendor's own client reads the sandbox, so that it is held to someone else's reading."""

import asyncio
import base64
import socket

import oxylabs.internal.api
import pytest
import requests
import scrapfly
import zyte_api
from brightdata import BrightDataClient
from brightdata.core.engine import AsyncEngine
from firecrawl import Firecrawl
from firecrawl.v2.utils import error_handler as firecrawl_errors
from servers import KEY

URL = "https://site.test/item?a=1&b=2"
IMAGE = "https://site.test/logo.png"
APP, BLOCKED, CAPTCHA = (f"https://{name}.test/" for name in ["app", "blocked", "captcha"])
BUSY, DEAD = "https://busy.test/", "https://dead.test/"
MISSING = "https://site.test/19"  # One of the few pages that `mixed` lacks.
PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    """Refuses every other name and address, and fails the test even if a client hides that."""
    hosts = set()

    def guard(owner, name, host_in):
        real = getattr(owner, name)

        def guarded(*args, **kwargs):
            hosts.add(host := host_in(*args, **kwargs))
            if host != "127.0.0.1":
                raise PermissionError(f"{host} is not loopback")
            return real(*args, **kwargs)

        monkeypatch.setattr(owner, name, guarded)

    guard(socket, "getaddrinfo", lambda host, *_, **__: host)
    guard(socket, "gethostbyname", lambda host: host)
    guard(socket.socket, "connect", lambda _, address: address[0])
    guard(socket.socket, "connect_ex", lambda _, address: address[0])
    yield
    assert hosts == {"127.0.0.1"}


@pytest.fixture
def start(request, sandbox):
    return lambda scenario: sandbox(scenario, "--api", request.cls.API, "--latency", "0")


class TestZyte:
    API = "zyte"

    def get(self, api, url, key=KEY, **fields):
        client = zyte_api.AsyncZyteAPI(api_key=key, api_url=api.url.removesuffix("extract"))
        query = {"url": url, "httpResponseBody": "browserHtml" not in fields, **fields}
        return asyncio.run(client.get(query, handle_retries=False))

    def test_a_page_with_its_status_and_headers(self, start):
        got = self.get(start("healthy"), URL, httpResponseHeaders=True)
        assert (got["url"], got["statusCode"]) == (URL, 200)
        assert b"stand-in" in base64.b64decode(got["httpResponseBody"])
        assert "x-title" in [header["name"] for header in got["httpResponseHeaders"]]

    def test_a_binary_page(self, start):
        got = self.get(start("healthy"), IMAGE)
        assert base64.b64decode(got["httpResponseBody"]).startswith(PNG)

    def test_a_missing_page_is_a_charged_answer(self, start):
        api = start("mixed")
        assert (self.get(api, MISSING)["statusCode"], api.bill()["credits"]) == (404, 1)

    def test_tiers(self, start):
        api = start("tiers")
        assert "stand-in" in self.get(api, APP, browserHtml=True)["browserHtml"]
        assert "stand-in" not in self.get(api, CAPTCHA, browserHtml=True)["browserHtml"]
        assert self.get(api, BLOCKED, ipType="residential")["statusCode"] == 200
        assert (api.bill()["credits"], api.bill()["junk"]) == (20, 1)

    @pytest.mark.parametrize(
        ("scenario", "url", "fields", "status", "kind"),
        [
            ("healthy", URL, {"key": "wrong"}, 401, "/auth/key-not-found"),
            ("healthy", URL, {"httpResponseBody": False}, 400, "/request/invalid"),
            (
                "healthy",
                URL,
                {"browserHtml": True, "httpRequestMethod": "POST"},
                422,
                "/request/unprocessable",
            ),
            ("outage", URL, {}, 503, "/limits/over-global-limit"),
            ("busy-host", BUSY, {}, 429, "/limits/over-domain-limit"),
            ("dead-host", DEAD, {}, 520, "/download/temporary-error"),
            ("tiers", BLOCKED, {}, 520, "/download/website-ban"),
        ],
    )
    def test_errors_are_free(self, start, scenario, url, fields, status, kind):
        api = start(scenario)
        with pytest.raises(zyte_api.RequestError) as raised:
            self.get(api, url, **fields)
        assert (raised.value.status, raised.value.parsed.type) == (status, kind)
        assert raised.value.request_id
        assert api.bill()["credits"] == 0


class TestScrapfly:
    API = "scrapfly"

    def get(self, api, url, key=KEY, **options):
        client = scrapfly.ScrapflyClient(key, host=api.url.removesuffix("/scrape"))
        return client.scrape(scrapfly.ScrapeConfig(url, **options))

    def test_a_page_with_its_status_and_headers(self, start):
        got = self.get(start("healthy"), URL, method="POST", body="order")
        page = got.upstream_result_into_response()
        assert (page.url, page.status_code, page.request.data, got.cost) == (URL, 200, "order", 1)
        assert page.headers["X-Title"] in page.text

    def test_a_binary_page(self, start):
        assert self.get(start("healthy"), IMAGE).content.read().startswith(PNG)

    def test_a_missing_page_is_a_charged_answer(self, start):
        got = self.get(start("mixed"), MISSING, raise_on_upstream_error=False)
        assert (got.upstream_status_code, got.scrape_success, got.cost) == (404, False, 1)

    def test_tiers(self, start):
        api = start("tiers")
        pages = [
            self.get(api, APP, render_js=True),
            self.get(api, BLOCKED, proxy_pool="public_residential_pool"),
            self.get(api, BLOCKED, render_js=True, asp=True),
            self.get(api, URL, asp=True),
        ]
        assert all("stand-in" in page.content for page in pages)
        assert ([page.cost for page in pages], api.bill()["credits"]) == ([6, 25, 30, 1], 62)

    def test_its_own_count(self, start):
        api = start("healthy")
        self.get(api, URL, render_js=True)
        account = scrapfly.ScrapflyClient(KEY, host=api.url.removesuffix("/scrape")).account()
        usage = account["subscription"]["usage"]["scrape"]
        assert (usage["current"], usage["remaining"]) == (6, usage["limit"] - 6)

    def test_a_spent_quota(self, start):
        api = start("out-of-credit")
        self.get(api, URL, render_js=True, proxy_pool="public_residential_pool")
        with pytest.raises(scrapfly.ScrapflyScrapeError, match="QUOTA_LIMIT_REACHED"):
            self.get(api, APP, proxy_pool="public_residential_pool")

    @pytest.mark.parametrize(
        ("scenario", "url", "key", "error", "status", "retryable"),
        [
            ("healthy", URL, "wrong", scrapfly.ApiHttpClientError, 401, False),
            ("healthy", "ftp://site.test/", KEY, scrapfly.ApiHttpClientError, 400, False),
            ("outage", URL, KEY, scrapfly.ScrapflyProxyError, 422, True),
            ("busy-host", BUSY, KEY, scrapfly.UpstreamHttpServerError, 503, True),
            ("dead-host", DEAD, KEY, scrapfly.ApiHttpServerError, 504, True),
            ("tiers", BLOCKED, KEY, scrapfly.UpstreamHttpClientError, 403, False),
        ],
    )
    def test_errors_are_free(self, start, scenario, url, key, error, status, retryable):
        api = start(scenario)
        with pytest.raises(error) as raised:
            self.get(api, url, key)
        assert (raised.value.http_status_code, raised.value.is_retryable) == (status, retryable)
        assert api.bill()["credits"] == 0


class TestFirecrawl:
    API = "firecrawl"

    def get(self, api, url, key=KEY, **options):
        client = Firecrawl(key, api_url=api.url.removesuffix("/v2/scrape"), max_retries=1)
        return client.scrape(url, formats=["rawHtml"], **options)

    def test_a_page_with_its_status_and_type(self, start):
        got = self.get(start("healthy"), URL)
        about = got.metadata
        assert "stand-in" in got.raw_html
        assert (about.url, about.status_code, about.credits_used) == (URL, 200, 1)
        assert about.content_type.startswith("text/html")

    def test_its_own_count(self, start):
        api = start("healthy")
        self.get(api, URL)
        usage = Firecrawl(KEY, api_url=api.url.removesuffix("/v2/scrape")).get_credit_usage()
        assert usage.remaining_credits == usage.plan_credits - 1
        assert usage.billing_period_start < usage.billing_period_end

    def test_a_binary_page_by_hand_since_the_client_lacks_the_format(self, start):
        fields = {"url": IMAGE, "formats": ["rawBase64"]}
        login = {"Authorization": f"Bearer {KEY}"}
        got = requests.post(start("healthy").url, json=fields, headers=login, timeout=30).json()
        assert base64.b64decode(got["data"]["rawBase64"]).startswith(PNG)

    @pytest.mark.parametrize(
        ("scenario", "url", "status"),
        [("mixed", MISSING, 404), ("busy-host", BUSY, 503), ("tiers", BLOCKED, 403)],
    )
    def test_every_document_is_charged(self, start, scenario, url, status):
        api = start(scenario)
        about = self.get(api, url, proxy="basic").metadata
        assert (about.status_code, about.credits_used, api.bill()["credits"]) == (status, 1, 1)

    def test_tiers(self, start):
        api = start("tiers")
        assert "stand-in" in self.get(api, APP, proxy="basic").raw_html
        assert "stand-in" not in self.get(api, CAPTCHA, proxy="basic").raw_html
        assert "stand-in" in self.get(api, CAPTCHA, proxy="enhanced").raw_html
        assert "stand-in" in self.get(api, CAPTCHA).raw_html

    @pytest.mark.parametrize(
        ("scenario", "url", "key", "error"),
        [
            ("healthy", URL, "wrong", firecrawl_errors.UnauthorizedError),
            ("healthy", "ftp://site.test/", KEY, firecrawl_errors.BadRequestError),
            ("healthy", IMAGE, KEY, firecrawl_errors.InternalServerError),
            ("dead-host", DEAD, KEY, firecrawl_errors.RequestTimeoutError),
        ],
    )
    def test_errors_are_free(self, start, scenario, url, key, error):
        api = start(scenario)
        with pytest.raises(error):
            self.get(api, url, key)
        assert api.bill()["credits"] == 0


class TestBrightData:
    """Its client takes any outer 200 for a page, and shows no header."""

    API = "brightdata"

    @pytest.fixture
    def get(self, monkeypatch):
        def scrape(api, url, **options):
            async def run():
                async with BrightDataClient(KEY, auto_create_zones=False) as client:
                    return await client.scrape_url(url, **options)

            monkeypatch.setattr(AsyncEngine, "BASE_URL", api.url.removesuffix("/request"))
            return asyncio.run(run())

        return scrape

    def test_it_gets_past_any_guard_at_one_price(self, start, get):
        api = start("tiers")
        assert all("stand-in" in get(api, url).data for url in [URL, APP, BLOCKED, CAPTCHA])
        assert api.bill()["credits"] == 4

    @pytest.mark.parametrize(
        ("scenario", "url", "status", "header", "credits"),
        [
            ("healthy", URL, 200, "x-title", 1),
            ("mixed", MISSING, 404, "x-title", 1),
            ("busy-host", BUSY, 503, "retry-after", 0),
            ("dead-host", DEAD, 502, "x-brd-error-code", 0),
        ],
    )
    def test_the_json_format_has_the_status(
        self, start, get, scenario, url, status, header, credits
    ):
        api = start(scenario)
        got = get(api, url, response_format="json").data
        assert (got["status_code"], api.bill()["credits"]) == (status, credits)
        assert header in got["headers"]

    def test_a_raw_failure_is_an_empty_success(self, start, get):
        got = get(start("dead-host"), DEAD)
        assert (got.success, got.data) == (True, "")

    def test_a_binary_page_by_hand_since_the_client_reads_text(self, start):
        fields = {"url": IMAGE, "zone": "unlocker", "format": "raw"}
        login = {"Authorization": f"Bearer {KEY}"}
        got = requests.post(start("healthy").url, json=fields, headers=login, timeout=30)
        assert (got.headers["x-brd-status-code"], got.content[:8]) == ("200", PNG)


class TestOxylabs:
    API = "oxylabs"

    @pytest.fixture
    def get(self, monkeypatch):
        def scrape(api, url, password=KEY, **options):
            monkeypatch.setattr(oxylabs.internal.api, "SYNC_BASE_URL", api.url)
            return oxylabs.RealtimeClient("user", password).universal.scrape_url(url, **options)

        return scrape

    def test_a_page_with_its_status_and_headers(self, start, get):
        got = get(start("healthy"), URL)
        [result] = got.results
        assert (result.url, result.status_code, result.job_id) == (URL, 200, got.job.id)
        assert got.raw["results"][0]["_response"]["headers"]["x-title"] in result.content

    def test_a_binary_page(self, start, get):
        [result] = get(start("healthy"), IMAGE, content_encoding="base64").results
        assert base64.b64decode(result.content).startswith(PNG)

    def test_tiers(self, start, get):
        api = start("tiers")
        assert "stand-in" in get(api, BLOCKED).results[0].content
        assert "stand-in" not in get(api, APP).results[0].content
        assert "stand-in" in get(api, CAPTCHA, render="html").results[0].content

    @pytest.mark.parametrize(
        ("scenario", "url", "status", "credits"),
        [("mixed", MISSING, 404, 1), ("busy-host", BUSY, 503, 0), ("dead-host", DEAD, 613, 0)],
    )
    def test_a_result_has_its_own_status(self, start, get, scenario, url, status, credits):
        api = start(scenario)
        assert (get(api, url).results[0].status_code, api.bill()["credits"]) == (status, credits)

    def test_a_wrong_password(self, start, get, caplog):
        assert get(start("healthy"), URL, "wrong").results == []
        assert "401" in caplog.text
