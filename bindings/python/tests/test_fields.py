"""A policy's fields in the reports."""

import asyncio
import json

import httpx
import pytest
import requests
from retrywise import Policy, PolicyError, ZenRowsClient, report_of
from retrywise.httpx import RetryTransport
from retrywise.requests import RetryAdapter
from servers import KEY, Reply

PAGE = "https://shop.test/hats"
PRODUCT = {"@type": "Product", "name": "Hat", "offers": {"price": "19.90"}}
BODY = f"""<script type="application/ld+json">{json.dumps(PRODUCT)}</script>
    {"<p>filler</p>" * 100_000}<h1>Café</h1><li>S<li>M""".encode()
OWN = {"title": "h1", "sizes": "all:li", "colour": ".colour"}
VALUES = {"title": "Café", "sizes": ["S", "M"], "colour": None}


def test_a_good_page_has_its_hosts_fields_and_so_has_a_hit(serve, tmp_path):
    api = serve(Reply(body=BODY), 404)
    policy = Policy(fields=OWN, hosts={"shop.test": {"schema": "product"}}, cache=tmp_path)
    client = ZenRowsClient(KEY, base_url=api.url, policy=policy)
    product = {"sku": None, "name": "Hat", "price": "19.9", "currency": None, "availability": None}
    bought, hit = client.get(PAGE).report, asyncio.run(client.get_async(PAGE)).report
    assert list(bought.fields.items()) == [*product.items(), *VALUES.items()]
    assert (hit.cached, hit.to_dict()["fields"]) == (True, bought.fields)
    assert client.get(f"{PAGE}/gone").report.fields is None


def test_the_adapters_read_fields_too(serve):
    site, policy, session = serve(Reply(body=BODY)), Policy(fields=OWN), requests.Session()
    session.mount("http://", RetryAdapter(policy))
    for client in (session, httpx.Client(transport=RetryTransport(policy))):
        with client:
            assert report_of(client.get(site.url)).fields == VALUES


def test_a_bad_source_is_refused_by_name():
    with pytest.raises(PolicyError, match=r'"title".*XPath'):
        Policy(fields={"title": "//h1"})
