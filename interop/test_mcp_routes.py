"""Tool calls under a policy with routes, options and prices."""

import subprocess

import pytest
from host import KEYS, host, parts, report, scrape, spend, texts
from servers import BINARY, Reply, problem, zyte

pytestmark = pytest.mark.anyio

BLOCKED = problem(422, "RESP001")
PRICED = ("--price-per-1000", "0.28")


async def test_a_call_climbs_and_names_its_route_and_cost(scripted):
    api = scripted(BLOCKED, 200)
    async with host(api.url, "--escalate", *PRICED) as client:
        result, spent = await scrape(client), await spend(client)
    assert texts(result) == ["page", "Cost: 5 credits. That is 0.0014 in money. Route: js."]
    assert (report(result)["route"], report(result)["cost"]) == ("js", "0.0014")
    assert not any("mode" in seen.query for seen in api.seen)
    assert spent["cost"] == "0.0014"
    assert spent["routes"] == {
        "basic": {"pages": 0, "credits": 0, "credits_uncertain": 0, "cost": "0.00"},
        "js": {"pages": 1, "credits": 5, "credits_uncertain": 0, "cost": "0.0014"},
    }


async def test_scrapingbee_climbs_to_a_browser(scripted):
    api = scripted(Reply(body=b"shell"), 200)
    flags = ("--provider", "scrapingbee", "--escalate", "--expect-text", "page")
    async with host(api.url, *flags) as client:
        assert not (await scrape(client)).is_error
    assert [seen.query["render_js"] for seen in api.seen] == ["false", "true"]


async def test_a_call_with_only_a_url_fails_over_to_another_provider(scripted, tmp_path):
    main, spare = scripted(problem(402, "AUTH004")), scripted()
    policy = tmp_path / "policy.toml"
    policy.write_text(f"""
        accounts.main = {{ provider = "zenrows", base_url = "{main.url}" }}
        accounts.spare = {{ provider = "scraperapi", base_url = "{spare.url}" }}
    """)
    async with host(None, "--policy", str(policy)) as client:
        result = await scrape(client)
    assert [each["route"] for each in report(result)["tries"]] == ["main", "spare"]
    assert set(spare.seen[0].query) == {"api_key", "url"}


@pytest.mark.parametrize(
    ("provider", "word"), [("zenrows", "js_render"), ("scrapingbee", "render_js")]
)
async def test_the_policys_own_option_is_not_undone(scripted, provider, word):
    api = scripted()
    async with host(api.url, "--provider", provider, "--set", "js_render=true") as client:
        assert not (await scrape(client)).is_error
    assert api.seen[0].query[word] == "true"


@pytest.mark.parametrize("cap", [(), ("--max-credits", "2")], ids=["refused", "capped"])
async def test_a_paid_bad_page_can_be_read_after_a_failed_climb(scripted, cap):
    api = scripted(Reply(body=b"shell"), BLOCKED)
    async with host(api.url, "--escalate", "--expect-text", "price", *cap) as client:
        failure, kept = await parts(client, await scrape(client))
    assert (failure.is_error, texts(kept)[0]) == (True, "shell")


async def test_money_is_a_cap_like_the_others(scripted):
    api = scripted()
    async with host(api.url, *PRICED, "--max-cost", "0.0015") as client:
        automatic = texts(await scrape(client))[0]
        assert not (await scrape(client, js_render=True)).is_error
        refused, spent = await scrape(client), await spend(client)
    assert "can cost 0.007 in money, and the cap has 0.0015 left" in automatic
    assert "js_render=true, without premium_proxy (5 credits)." in automatic
    assert (report(refused)["reason"], len(api.seen)) == ("spend_cap", 1)
    assert "with --max-cost" in texts(refused)[0]
    assert (spent["max_cost"], spent["cost_left"]) == ("0.0015", "0.0001")


def test_a_direct_account_is_refused(scripted, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text(f"""
        accounts.main = {{ provider = "zenrows", base_url = "{scripted().url}" }}
        accounts.own = {{ provider = "direct" }}
    """)
    command = [BINARY, "mcp", "--policy", policy]
    ended = subprocess.run(command, env=KEYS, input="", capture_output=True, text=True, check=False)
    assert ended.returncode == 2
    assert "needs an API provider" in ended.stderr


async def test_a_page_comes_out_of_its_envelope(scripted):
    api = scripted(zyte(b"page"))
    async with host(api.url, "--provider", "zyte") as client:
        assert texts(await scrape(client))[0] == "page"
    assert b'"httpResponseBody":true' in api.seen[0].body
