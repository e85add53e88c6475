"""Five made-up shops, and what each product's page should say on each night.

These numbers are assumptions, fixed before any contender ran. Do not tune them to a result.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from random import Random
from typing import Literal

from .task import BROWSER, PLAIN, PREMIUM, Offer, Tier, date_of

# The chances of a night.
SELLS_OUT, RESTOCKED, WITHDRAWN = 0.004, 0.08, 0.001
NEW_A_NIGHT = 0.0015
"""As a share of the first night's catalogue."""
SALE_NIGHTS, SALE_SHARE = range(17, 22), 0.7
WEEKLY_OFFER_CHANCES = (0, 0, 0.05, 0.3)
"""A product has one of these chances of being among a week's offers."""
NIGHTS_STILL_LISTED = 3
"""A sitemap that is not honest is this slow to drop a withdrawn product."""


@dataclass(frozen=True)
class Shop:
    host: str
    tier: Tier
    below_its_tier: Literal["shell", "wall", "block"] | None
    """A shell and a wall are charged, and a block is free."""
    lastmod: Literal["honest", "today", "day added"] | None
    withdrawn_page: Literal["404", "notice", "home"]
    sections: tuple[float, ...]
    """For each section, the chance that a night changes the price of its median product."""
    urls_name_sections: bool = True
    has_a_sale: bool = False
    has_weekly_offers: bool = False

    @property
    def sitemap_tier(self) -> Tier:
        """XML needs no browser."""
        return PLAIN if self.below_its_tier == "shell" else self.tier


SHOPS = {
    shop.host: shop
    for shop in [
        Shop("books.test", PLAIN, None, "day added", "404", (0.001, 0.002, 0.005, 0.01, 0.03)),
        Shop(
            *("grocer.test", PLAIN, None, "today", "404", (0.002, 0.005, 0.005, 0.01, 0.05)),
            has_weekly_offers=True,
        ),
        Shop(
            *("furniture.test", BROWSER, "shell", "honest", "notice"),
            sections=(0.002, 0.002, 0.005, 0.01, 0.03),
        ),
        Shop(
            *("fashion.test", PREMIUM, "wall", "today", "home", (0.002, 0.005, 0.005, 0.01, 0.05)),
            has_a_sale=True,
        ),
        Shop(
            *("gadgets.test", PREMIUM, "block", None, "404", (0.002, 0.005, 0.01, 0.05, 0.2)),
            urls_name_sections=False,
        ),
    ]
}


@dataclass(frozen=True)
class Product:
    url: str
    added: int
    offers: list[Offer | None]
    """For each night. It has none before it is added, or once it is withdrawn."""
    lastmods: list[str | None]
    """For each night, what the sitemap says. None if it is not listed."""


@dataclass(frozen=True)
class World:
    nights: int
    catalogues: Mapping[str, Mapping[str, Product]]
    """By host, and then by URL."""

    @classmethod
    def make(cls, seed: int, products_a_shop: int, nights: int) -> World:
        new = round(products_a_shop * NEW_A_NIGHT * nights)
        catalogues = {}
        for host, shop in SHOPS.items():
            dice = Random(f"{seed} {host}")
            added = [0] * products_a_shop + sorted(dice.randrange(1, nights) for _ in range(new))
            products = (_product(shop, n, night, nights, dice) for n, night in enumerate(added))
            catalogues[host] = {product.url: product for product in products}
        return cls(nights, catalogues)

    def truth(self, night: int) -> dict[str, Offer]:
        return {
            url: offer
            for products in self.catalogues.values()
            for url, product in products.items()
            if (offer := product.offers[night])
        }


def _product(shop: Shop, number: int, added: int, nights: int, dice: Random) -> Product:
    section = dice.randrange(len(shop.sections))
    folder = f"section-{section}" if shop.urls_name_sections else "p"
    offers = [None] * added + _offers(shop, section, range(added, nights), dice)
    return Product(
        f"https://{shop.host}/{folder}/{number}",
        added,
        offers,
        _lastmods(shop, offers, added, dice),
    )


def _offers(shop: Shop, section: int, nights: range, dice: Random) -> list[Offer | None]:
    pace = shop.sections[section] * dice.lognormvariate(0, 1)
    weekly_chance = dice.choice(WEEKLY_OFFER_CHANCES) if shop.has_weekly_offers else 0
    is_in_the_sale = shop.has_a_sale and dice.random() < SALE_SHARE
    cents = usual = dice.randrange(500, 20_000)
    is_in_stock = dice.random() > SELLS_OUT / (SELLS_OUT + RESTOCKED)
    is_on_offer = dice.random() < weekly_chance
    offers: list[Offer | None] = []
    for night in nights:
        if offers and dice.random() < WITHDRAWN:
            break
        if dice.random() < pace:
            cents = round(usual * dice.uniform(0.85, 1.15))
        if dice.random() < (SELLS_OUT if is_in_stock else RESTOCKED):
            is_in_stock = not is_in_stock
        if night % 7 == 3:
            is_on_offer = dice.random() < weekly_chance
        is_reduced = is_on_offer or (is_in_the_sale and night in SALE_NIGHTS)
        price = cents * 4 // 5 if is_reduced else cents
        offers.append(Offer(price, "InStock") if is_in_stock else Offer(None, "OutOfStock"))
    return offers + [None] * (len(nights) - len(offers))


def _lastmods(shop: Shop, offers: list[Offer | None], added: int, dice: Random) -> list[str | None]:
    edited = created = added or -dice.randrange(1, 400)
    lag = 0 if shop.lastmod == "honest" else NIGHTS_STILL_LISTED
    lastmods: list[str | None] = []
    for night, offer in enumerate(offers):
        if night and offer != offers[night - 1]:
            edited = night
        days = {"honest": edited, "today": night, "day added": created}
        lastmod = date_of(days[shop.lastmod]).isoformat() if shop.lastmod else ""
        is_listed = any(offers[max(0, night - lag) : night + 1])
        lastmods.append(lastmod if is_listed else None)
    return lastmods
