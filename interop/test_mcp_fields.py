"""Fields in the MCP server's `scrape`."""

import json

import pytest
from host import host, parts, report, scrape, texts
from servers import Reply

pytestmark = pytest.mark.anyio

PAGE = '<meta property="product:price:amount" content="19.90"><h1>Café</h1><li>S<li>M'
HTML = Reply(body=PAGE.encode(), headers={"Content-Type": "text/html; charset=utf-8"})


async def test_a_calls_fields_add_to_the_policys_and_the_page_stays_free(scripted):
    api = scripted(HTML)
    async with host(api.url, "--field", "title=h1") as client:
        result = await scrape(client, fields={"sizes": "all:li"}, schema="product")
        page = (await parts(client, result))[1]
    fields = json.loads(texts(result)[0])
    assert (fields["title"], fields["sizes"], fields["price"]) == ("Café", ["S", "M"], "19.9")
    assert (report(result)["fields"], texts(page)[0]) == (fields, PAGE)
    assert ["response_type" in seen.query for seen in api.seen] == [False]


async def test_a_bad_source_is_refused_unsent(scripted):
    api = scripted(HTML)
    async with host(api.url) as client:
        result = await scrape(client, fields={"title": "//h1"})
    assert (result.is_error, api.seen) == (True, [])
    assert '"title"' in texts(result)[0]
    assert "XPath" in texts(result)[0]
