"""Finds a peer's cheapest schedules in a model, with a hindsight that no real user has."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from .schedules import LASTMOD, Schedule, Visit
from .task import Offer
from .world import SHOPS, World


@dataclass(frozen=True)
class Plan:
    credits: int = 0
    wrong_rows: int = 0
    """Summed over the nights."""
    schedules: dict[str, str] = field(default_factory=dict)

    def __add__(self, other: Plan) -> Plan:
        credits, wrong_rows = self.credits + other.credits, self.wrong_rows + other.wrong_rows
        return Plan(credits, wrong_rows, self.schedules | other.schedules)


class Sweep:
    def __init__(self, world: World, schedules: Mapping[str, Schedule]) -> None:
        self._plans = {
            host: {name: _replay(world, host, name, rule) for name, rule in schedules.items()}
            for host in SHOPS
        }
        self._names = list(schedules)

    def for_each_shop(self, wrong_rows: int) -> Plan:
        """The cheapest choice of a schedule for each shop, with at most that many wrong rows."""
        best = [Plan()]
        for plans in self._plans.values():
            best = _unbeaten(before + plan for before in best for plan in plans.values())
        return next(plan for plan in best if plan.wrong_rows <= wrong_rows)

    def for_all_shops(self, wrong_rows: int) -> Plan:
        """The same with one schedule for all, except that an honest `lastmod` is trusted."""
        plans = (self.fixed(name, trusts_lastmod=True) for name in self._names)
        return next(plan for plan in _unbeaten(plans) if plan.wrong_rows <= wrong_rows)

    def fixed(self, name: str, trusts_lastmod: bool) -> Plan:
        chosen = (
            plans[LASTMOD if trusts_lastmod and SHOPS[host].lastmod == "honest" else name]
            for host, plans in self._plans.items()
        )
        return sum(chosen, Plan())


def hindsight(world: World, night: int) -> dict[str, int]:
    """How many of each shop's pages are new or have changed that night."""
    return {
        host: sum(
            product.offers[night] not in (None, product.offers[night - 1] if night else None)
            for product in products.values()
        )
        for host, products in world.catalogues.items()
    }


def _unbeaten(plans: Iterable[Plan]) -> list[Plan]:
    """Cheapest first, and each has fewer wrong rows than the one before."""
    kept: list[Plan] = []
    for plan in sorted(plans, key=lambda plan: (plan.credits, plan.wrong_rows)):
        if not kept or plan.wrong_rows < kept[-1].wrong_rows:
            kept.append(plan)
    return kept


def _replay(world: World, host: str, name: str, schedule: Schedule) -> Plan:
    fetches = wrong_rows = 0
    for url, product in world.catalogues[host].items():
        last: Visit | None = None
        row: Offer | None = None
        for night, (offer, lastmod) in enumerate(
            zip(product.offers, product.lastmods, strict=True)
        ):
            if lastmod is None:
                continue
            if not last or schedule.is_due(url, last, night, lastmod):
                interval = schedule.next_interval(last.interval, offer != row) if last else 1
                last, row = Visit(night, interval), offer
                fetches += 1
            wrong_rows += row != offer
    shop = SHOPS[host]
    credits = fetches * shop.tier.credits + world.nights * shop.sitemap_tier.credits
    return Plan(credits, wrong_rows, {host: name})
