"""What the MCP tools take, send and give back."""

import base64
import json
import subprocess

import pytest
from host import KEYS, URL, host, parts, report, scrape, texts
from mcp import MCPError
from servers import BINARY, KEY, Reply, problem

pytestmark = pytest.mark.anyio

SHARED = {"url", "js_render", "premium_proxy", "proxy_country", "css_extractor", "wait_for", "wait"}
AUTO, MARKDOWN = {"mode": "auto"}, {"response_type": "markdown"}
BROWSER, PREMIUM = {"js_render": "true"}, {"premium_proxy": "true"}


def params(seen):
    return {k: v for k, v in seen.query.items() if k not in ("url", "apikey", "api_key", "token")}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_tools_have_the_official_arguments(scripted, mode):
    async with host(scripted().url, mode=mode) as client:
        tools = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        assert texts(await scrape(client))[0] == "page"
        with pytest.raises(MCPError, match="no tool"):
            await client.call_tool("crawl")
    assert list(tools) == ["scrape", "extract", "spend", "read_more"]
    assert set(tools["scrape"]["properties"]) - SHARED == {
        *("response_type", "autoparse", "outputs", "js_instructions", "mode_auto"),
        *("screenshot", "screenshot_fullpage", "screenshot_selector"),
        *("fields", "schema"),
    }
    assert set(tools["extract"]["properties"]) - SHARED == {
        *("mode", "include_html", "mode_auto", "fallback_autoparse")
    }
    for name in ("scrape", "extract"):
        assert set(tools[name]["properties"]) > SHARED
        assert tools[name]["required"] == ["url"]


async def test_the_tool_that_can_click_is_not_marked_read_only(scripted):
    async with host(scripted().url) as client:
        tools = (await client.list_tools()).tools
    assert [tool.name for tool in tools if not tool.annotations.read_only_hint] == ["scrape"]


@pytest.mark.parametrize(
    ("tool", "arguments", "sent"),
    [
        ("scrape", {}, AUTO | MARKDOWN),
        ("scrape", {"js_render": None, "response_type": None, "outputs": ""}, AUTO | MARKDOWN),
        ("scrape", {"response_type": "html", "js_render": True}, BROWSER),
        ("scrape", {"response_type": "pdf"}, BROWSER | {"response_type": "pdf"}),
        ("scrape", {"proxy_country": "de"}, AUTO | MARKDOWN | {"proxy_country": "DE"}),
        ("scrape", {"wait_for": "a&b=c"}, AUTO | MARKDOWN | {"wait_for": "a&b=c"}),
        ("scrape", {"outputs": "links"}, AUTO | {"outputs": "links"}),
        (
            "scrape",
            {"screenshot_selector": "h1", "premium_proxy": True},
            BROWSER | PREMIUM | {"screenshot": "true", "screenshot_selector": "h1"},
        ),
        ("scrape", {"mode_auto": False}, MARKDOWN),
        (
            "scrape",
            {"wait": 5, "premium_proxy": True},
            BROWSER | PREMIUM | MARKDOWN | {"wait": "5"},
        ),
        ("scrape", {"css_extractor": {"a": "h1"}}, AUTO | {"css_extractor": '{"a":"h1"}'}),
        ("scrape", {"css_extractor": {}, "outputs": [], "js_instructions": []}, AUTO | MARKDOWN),
        (
            "scrape",
            {"outputs": ["links", "emails"], "js_instructions": [{"wait": 1}]},
            AUTO | {"outputs": "links,emails", "js_instructions": '[{"wait":1}]'},
        ),
        ("extract", {"css_extractor": {"a": "h1"}}, AUTO | {"css_extractor": '{"a":"h1"}'}),
        ("extract", {"mode_auto": False, "wait": 5}, BROWSER | {"extract": "auto", "wait": "5"}),
        ("extract", {}, AUTO | {"extract": "auto"}),
        ("extract", {"mode_auto": False}, {"extract": "auto"}),
        ("extract", {"mode": "autoparse", "js_render": True}, BROWSER | {"autoparse": "true"}),
        (
            "extract",
            {"css_extractor": "{}", "mode": "", "wait": ""},
            AUTO | {"css_extractor": "{}"},
        ),
        ("extract", {"mode": "css", "css_extractor": "{}"}, AUTO | {"css_extractor": "{}"}),
    ],
)
async def test_arguments_become_parameters(scripted, tool, arguments, sent):
    api = scripted()
    async with host(api.url) as client:
        await client.call_tool(tool, {"url": URL, **arguments})
    assert [params(seen) for seen in api.seen] == [sent]


@pytest.mark.parametrize(
    ("provider", "sent"),
    [
        ("scraperapi", {"premium": "true", "output_format": "markdown"}),
        ("scrapingbee", PREMIUM | {"render_js": "false", "return_page_markdown": "true"}),
        ("scrapedo", {"super": "true", "output": "markdown"}),
    ],
)
async def test_another_provider_gets_its_own_parameters(scripted, provider, sent):
    api = scripted()
    async with host(api.url, "--provider", provider) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == [
            "scrape",
            "spend",
            "read_more",
        ]
        await scrape(client, premium_proxy=True)
        assert "not available" in texts(await scrape(client, outputs="links"))[0]
    assert [params(seen) for seen in api.seen] == [sent]


@pytest.mark.parametrize(
    ("provider", "arguments", "browser"),
    [
        ("scraperapi", {"wait_for": "h1"}, "render"),
        ("scrapingbee", {"wait_for": "h1"}, "render_js"),
        ("scrapingbee", {"wait": 5}, "render_js"),
        ("scrapedo", {"wait_for": "h1"}, "render"),
        ("scrapedo", {"wait": 5}, "render"),
    ],
)
async def test_a_wait_turns_the_browser_on(scripted, provider, arguments, browser):
    api = scripted()
    async with host(api.url, "--provider", provider) as client:
        await scrape(client, **arguments)
    assert [seen.query[browser] for seen in api.seen] == ["true"]


async def test_the_schemas_use_only_what_every_host_reads(scripted):
    def check(schema):
        assert not {"$ref", "$defs", "$schema", "format"} & set(schema)
        assert isinstance(schema.get("type"), str) != ("anyOf" in schema)
        assert None not in schema.get("enum", [])
        assert ("items" in schema) == (schema.get("type") == "array")
        for inner in [*schema.get("properties", {}).values(), *schema.get("anyOf", [])]:
            check(inner)

    async with host(scripted().url) as client:
        tools = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
    for schema in tools.values():
        check(schema)
    choices = tools["scrape"]["properties"]["css_extractor"]["anyOf"]
    assert [choice["type"] for choice in choices] == ["string", "object", "null"]


@pytest.mark.parametrize(
    ("tool", "arguments", "named"),
    [
        ("scrape", {}, "url"),
        ("scrape", {"url": "ftp://shop.test/"}, "http"),
        ("scrape", {"url": URL, "js_render": "yes"}, "js_render"),
        ("scrape", {"url": URL, "js_rendr": True}, "js_rendr"),
        ("scrape", {"url": URL, "wait": 30_001}, "30000"),
        ("scrape", {"url": URL, "js_render": True, "proxy_country": "us"}, "premium_proxy"),
        ("extract", {"url": URL, "mode": "auto", "css_extractor": "{}"}, "mode=css"),
        ("extract", {"url": URL, "mode": "css"}, "css_extractor"),
        ("scrape", {"url": URL, "css_extractor": ["h1"]}, "css_extractor: give an object"),
        ("read_more", {"cursor": "0-0"}, "no kept page"),
    ],
)
async def test_a_mistake_is_named_and_nothing_is_sent(scripted, tool, arguments, named):
    api = scripted()
    async with host(api.url) as client:
        result = await client.call_tool(tool, arguments)
    assert result.is_error
    assert named in texts(result)[0]
    assert (report(result)["reason"], api.seen) == ("invalid", [])


@pytest.mark.parametrize(
    ("body", "kind", "mime"),
    [
        (b"\x89PNG\r\n\x1a\n\0", "image", "image/png"),
        (b"\xff\xd8\xff\xe0\0", "image", "image/jpeg"),
        (b"%PDF-1.7\n\xff", "resource", "application/pdf"),
        (b"PK\x03\x04\0\0", "resource", "application/octet-stream"),
    ],
)
async def test_the_bytes_decide_what_a_page_is(scripted, body, kind, mime):
    async with host(scripted(Reply(200, body, {"Content-Type": "text/plain"})).url) as client:
        block = (await scrape(client)).content[0]
    assert block.type == kind
    if kind == "image":
        assert (block.mime_type, base64.b64decode(block.data)) == (mime, body)
    else:
        assert (block.resource.mime_type, base64.b64decode(block.resource.blob)) == (mime, body)


async def test_a_legacy_charset_is_decoded(scripted):
    api = scripted(Reply(200, b"caf\xe9", {"Content-Type": "text/html; charset=ISO-8859-1"}))
    async with host(api.url) as client:
        assert texts(await scrape(client))[0] == "café"


async def test_a_long_page_is_cut_between_characters_with_a_note(scripted):
    api = scripted(Reply(200, "aé語🦀z".encode()), Reply(200, "aé語🦀".encode()))
    async with host(api.url, "--max-chars", "4") as client:
        kept, note, _cost = texts(await scrape(client))
        whole, _cost = texts(await scrape(client))
    assert kept == whole == "aé語🦀"
    assert "4 of its 5 characters" in note


async def test_the_rest_of_a_page_is_free(scripted):
    page = "aé語🦀z" * 3
    api = scripted(Reply(200, page.encode()))
    async with host(api.url, "--max-chars", "4") as client:
        results = await parts(client, await scrape(client))
        cursor = results[0].meta["retrywise/cursor"]
        again = await client.call_tool("read_more", {"cursor": cursor})
        inside_a_character = cursor.split("-")[0] + "-2"
        assert (await client.call_tool("read_more", {"cursor": inside_a_character})).is_error
    assert [texts(result)[0] for result in results] == [page[n : n + 4] for n in (0, 4, 8, 12)]
    assert f'read_more with cursor "{cursor}"' in texts(results[0])[1]
    assert texts(again) == texts(results[1])
    assert ([report(result)["credits"] for result in results[1:]], len(api.seen)) == ([0] * 3, 1)


async def test_a_paid_answer_that_cannot_be_decoded_can_still_be_read(scripted):
    damaged = b"\x1f\x8b\x08" + b"\0" * 7 + b"\xff" * 40
    async with host(scripted(Reply(200, damaged, {"Content-Encoding": "gzip"})).url) as client:
        failed, kept = await parts(client, await scrape(client))
    assert (failed.is_error, report(failed)["tries"][0]["failure"]) == (True, "undecodable")
    assert "call read_more" in texts(failed)[0]
    assert block_bytes(kept.content[0]) == damaged


def block_bytes(block):
    return block.text.encode() if block.type == "text" else base64.b64decode(block.resource.blob)


@pytest.mark.parametrize(
    "page", [b"\x89PNG\r\n\x1a\n" + b"\0" * (8 << 20), b"\x01" * (2 << 20)], ids=["image", "text"]
)
async def test_no_result_is_larger_than_clients_accept(scripted, page):
    async with host(scripted(Reply(200, page)).url, "--max-chars", "99000000") as client:
        results = await parts(client, await scrape(client))
    assert all(len(result.model_dump_json()) < 10_000_000 for result in results)
    assert b"".join(block_bytes(result.content[0]) for result in results) == page


@pytest.mark.parametrize("max_chars", ["20", "200"], ids=["data is cut", "html is cut"])
async def test_all_of_an_extraction_can_be_read(scripted, max_chars):
    html = '<p class="x">' * 30
    api = scripted(Reply(200, json.dumps({"parsed": {"a": 1}, "html": html}).encode()))
    async with host(api.url, "--max-chars", max_chars) as client:
        first = await client.call_tool("extract", {"url": URL, "include_html": True})
        text = "".join(texts(result)[0] for result in await parts(client, first))
    envelope, end = json.JSONDecoder().raw_decode(text)
    assert (envelope["data"], envelope["html"] + text[end:]) == ({"a": 1}, html)


async def test_extract_cuts_the_html_and_keeps_the_json_whole(scripted):
    api = scripted(Reply(200, json.dumps({"parsed": {"a": 1}, "html": "x" * 999}).encode()))
    async with host(api.url, "--max-chars", "200") as client:
        plain, _cost = texts(await client.call_tool("extract", {"url": URL}))
        full, note, _ = texts(await client.call_tool("extract", {"url": URL, "include_html": True}))
    envelope = {"ok": True, "mode": "auto", "fellBackToAutoparse": False, "empty": False}
    assert json.loads(plain) == envelope | {"data": {"a": 1}}
    assert json.loads(full) == json.loads(plain) | {"html": "x" * (200 - len(plain))}
    assert "cut" in note


async def test_extract_falls_back_unless_told_not_to(scripted):
    refused = problem(403, "REQS007")
    api = scripted(refused, Reply(200, b'{"items": []}'), refused)
    async with host(api.url) as client:
        fell_back = json.loads(texts(await client.call_tool("extract", {"url": URL}))[0])
        failed = await client.call_tool("extract", {"url": URL, "fallback_autoparse": False})
    assert fell_back["mode"] == "autoparse"
    assert fell_back["fellBackToAutoparse"]
    assert fell_back["empty"]
    assert (failed.is_error, len(api.seen)) == (True, 3)


@pytest.mark.parametrize("tool", ["scrape", "extract"])
@pytest.mark.parametrize("status", [200, 401])
async def test_a_key_that_the_api_repeats_is_blanked(scripted, tool, status):
    api = scripted(Reply(status, json.dumps({"detail": f"your key is {KEY}"}).encode()))
    async with host(api.url) as client:
        result = (await client.call_tool(tool, {"url": URL})).model_dump_json()
    assert "your key is ***" in result
    assert KEY not in result


def test_stdout_has_only_protocol_and_closing_stdin_ends_the_server(scripted):
    me = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": me}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list"},
    ]
    lines = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
    command = [BINARY, "mcp", "--base-url", scripted().url, "--timeout", "5s"]
    ended = subprocess.run(command, input=lines, env=KEYS, capture_output=True, text=True)
    assert [json.loads(line)["id"] for line in ended.stdout.splitlines()] == [1, 2]
    assert ended.stderr.startswith("warning:")
    assert ended.returncode == 0


def test_direct_is_refused():
    command = [BINARY, "mcp", "--provider", "direct"]
    ended = subprocess.run(command, input="", env={}, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert "needs an API provider" in ended.stderr
