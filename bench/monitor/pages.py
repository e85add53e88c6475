"""What a shop answers at a URL, through one of the API's tiers."""

from __future__ import annotations

import json
import secrets
from typing import NamedTuple
from urllib.parse import urlsplit

from .task import BLOCKED, WALL_TEXT, WITHDRAWN_TEXT, Offer, Tier, sitemap_url
from .world import SHOPS, World

SHELL = (
    '<!doctype html><html><body><div id="app"></div><script src="/app.js"></script></body></html>'
)


class Page(NamedTuple):
    status: int
    body: str = ""
    media_type: str = "text/html"
    redirected_to: str | None = None


def page(world: World, night: int, url: str, tier: Tier) -> Page:
    shop = SHOPS[urlsplit(url).netloc]
    if shop.below_its_tier == "block" and not tier.premium_proxy:
        return Page(BLOCKED)
    if shop.below_its_tier == "wall" and not tier.premium_proxy:
        return _html("One moment", f"<p>{WALL_TEXT} from your network. Please come back later.</p>")
    if url == sitemap_url(shop.host):
        return _sitemap(world, night, shop.host)
    if shop.below_its_tier == "shell" and not tier.js_render:
        return Page(200, SHELL)
    product = world.catalogues[shop.host].get(url)
    if product and (offer := product.offers[night]):
        return _product(url.rpartition("/")[2], offer)
    if not product or shop.withdrawn_page == "404":
        return Page(404)
    if shop.withdrawn_page == "notice":
        return _html("Sorry", f"<p>{WITHDRAWN_TEXT}.</p>")
    home = _html("Welcome", "<p>See what is new this week.</p>")
    return home._replace(redirected_to=f"https://{shop.host}/")


def _product(number: str, offer: Offer) -> Page:
    name = f"Product {number}"
    terms = {"@type": "Offer", "availability": f"https://schema.org/{offer.availability}"}
    shown = "<p>Sold out</p>"
    if offer.cents is not None:
        terms |= {"price": f"{offer.cents / 100:.2f}", "priceCurrency": "USD"}
        shown = f'<p class="price">${terms["price"]}</p>'
    data = {"@context": "https://schema.org", "@type": "Product", "sku": number, "name": name}
    script = f'<script type="application/ld+json">{json.dumps(data | {"offers": terms})}</script>'
    return _html(name, f"{shown}<p>Made to last, and sent within two days.</p>{script}")


def _html(title: str, main: str) -> Page:
    """The token gives every answer other bytes."""
    return Page(
        200,
        f'<!doctype html><html lang="en"><head><title>{title}</title>'
        f'<meta name="csrf-token" content="{secrets.token_hex(8)}"></head>'
        f'<body><nav><a href="/">Home</a></nav><main><h1>{title}</h1>{main}</main></body></html>',
    )


def _sitemap(world: World, night: int, host: str) -> Page:
    entries = "".join(
        f"<url><loc>{url}</loc>{lastmod and f'<lastmod>{lastmod}</lastmod>'}</url>\n"
        for url, product in world.catalogues[host].items()
        if (lastmod := product.lastmods[night]) is not None
    )
    xml = f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">\n{entries}</urlset>'
    return Page(200, f'<?xml version="1.0" encoding="UTF-8"?>\n{xml}', "application/xml")
