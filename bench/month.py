"""A month of a price monitor on untidy shops: credits, wrong rows and time, beside the peers."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import mean

from monitor.contenders import Score, month, peer, retrywise
from monitor.plot import Bar, plot
from monitor.schedules import FOR_A_CACHE, FOR_A_LOOP, NIGHTLY
from monitor.sweep import Plan, Sweep, hindsight
from monitor.task import SLOTS
from monitor.world import SHOPS, World
from rig import ROOT, arguments, table

PRODUCTS_A_SHOP, NIGHTS = 250, 30
SEED, TARGET = 1, "99%"
PLOT = ROOT / "docs/images/month.svg"

Contender = tuple[str, str]
"""A program, and how it is set up."""
HINDSIGHT = ("Hindsight", "fetches only what has changed")


def least(world: World) -> list[Score]:
    scores = []
    for night in range(world.nights):
        pages = hindsight(world, night)
        credits = Counter({host: pages[host] * SHOPS[host].tier.credits for host in pages})
        seconds = sum(pages[host] * SHOPS[host].tier.seconds for host in pages) / SLOTS
        scores.append(Score(credits, Counter(), seconds))
    return scores


def peers(world: World, wrong_rows: int) -> dict[Contender, tuple[str, Plan]]:
    """Each one's module, and its cheapest schedules that leave no more wrong rows than ours."""
    loop, cache = Sweep(world, FOR_A_LOOP), Sweep(world, FOR_A_CACHE)
    tuned = "best schedule for each shop"
    return {
        ("Careful loop", tuned): ("with_loop", loop.for_each_shop(wrong_rows)),
        ("Scrapy with its cache", tuned): ("with_scrapy", cache.for_each_shop(wrong_rows)),
        ("Careful loop", "best single schedule"): ("with_loop", loop.for_all_shops(wrong_rows)),
        ("Careful loop", "every page, every night"): ("with_loop", loop.fixed(NIGHTLY, False)),
    }


def bar(world: World, contender: Contender, scores: Sequence[Score]) -> Bar:
    wrong = [it.wrong_rows.total() / len(world.truth(night)) for night, it in enumerate(scores)]
    credits = sum(score.credits.total() for score in scores)
    minutes = mean(score.seconds for score in scores) / 60
    return Bar(*contender, credits, mean(wrong), max(wrong), minutes)


def print_totals(bars: Sequence[Bar]) -> None:
    heading = ["Monitor", "Credits", "Ours ÷ theirs", "Wrong rows", "On the worst night"]
    rows = [
        [
            *(f"{it.name}, {it.setting}", f"{it.credits:,}", f"{bars[0].credits / it.credits:.2f}"),
            *(f"{it.wrong:.2%}", f"{it.worst:.1%}", f"{it.minutes:.1f}"),
        ]
        for it in bars
    ]
    table([*heading, "Minutes a night"], rows)


def print_shops(
    scores: Mapping[Contender, Sequence[Score]], plans: Mapping[Contender, Plan]
) -> None:
    def cell(contender: Contender, host: str) -> str:
        credits = sum(score.credits[host] for score in scores[contender])
        wrong_rows = sum(score.wrong_rows[host] for score in scores[contender])
        schedule = f" ({plans[contender].schedules[host]})" if contender in plans else ""
        return f"{credits:,} / {wrong_rows}{schedule}"

    print("Each shop's credits, and its wrong rows summed over the nights:\n")
    rows = [[", ".join(it), *(cell(it, host) for host in SHOPS)] for it in scores]
    table(["Monitor", *SHOPS], rows)


async def compare(world: World, target: str) -> list[Bar]:
    ours = await month(world, retrywise(target), {})
    chosen = peers(world, sum(score.wrong_rows.total() for score in ours))
    months = (month(world, peer(module), plan.schedules) for module, plan in chosen.values())
    scores = {
        ("retrywise", f"--keep-fresh {target}"): ours,
        **dict(zip(chosen, await asyncio.gather(*months), strict=True)),
        HINDSIGHT: least(world),
    }
    plans = {contender: plan for contender, (_, plan) in chosen.items()}
    for contender, plan in plans.items():
        if sum(score.wrong_rows.total() for score in scores[contender]) != plan.wrong_rows:
            raise SystemExit(f"{contender} did not write the tables that its model did")
    bars = [bar(world, contender, scores[contender]) for contender in scores]
    print_totals(bars)
    print_shops(scores, plans)
    return bars


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--seed", type=int, default=SEED, help="of the shops' changes")
    parser.add_argument("--keep-fresh", default=TARGET, help="the target that retrywise is given")
    options = parser.parse_args()
    products, nights = (20, 4) if options.quick else (PRODUCTS_A_SHOP, NIGHTS)
    size = f"{products * len(SHOPS):,} products in {len(SHOPS)} untidy shops"
    title = f"{nights} nights of a price monitor: {size}"
    print(f"{title}, with seed {options.seed}.\n")
    bars = asyncio.run(compare(World.make(options.seed, products, nights), options.keep_fresh))
    if (options.quick, options.seed, options.keep_fresh) == (False, SEED, TARGET):
        PLOT.write_text(plot(title, bars))


if __name__ == "__main__":
    main()
