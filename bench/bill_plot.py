"""Draws the results of `bill` as an SVG, in colours that read on white and on black."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape

WIDTH, TOP, ROW, BAR = 840, 58, 24, 14
# Where each column starts, and the length of its longest bar.
BILL, BILL_LENGTH = 215, 300
TIME, TIME_LENGTH = 590, 110
OURS, PEER, INK = "#2f81f7", "#8b949e", "#737c87"
SECOND_DAY_OPACITY = 0.5


@dataclass(frozen=True)
class Bar:
    name: str
    is_ours: bool
    pages: int
    credits: Sequence[int]
    """For each day."""
    seconds: float


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(words)}</text>'


def rect(x: float, y: float, width: float, colour: str, opacity: float = 1) -> str:
    place = f'x="{x:.1f}" y="{y - BAR + 2:.0f}" width="{width:.1f}" height="{BAR}"'
    return f'<rect {place} fill="{colour}" fill-opacity="{opacity}"/>'


def plot(groups: Mapping[str, Sequence[Bar]], wanted: int, least: int) -> str:
    bars = [bar for group in groups.values() for bar in group]
    per_credit = BILL_LENGTH / max(sum(bar.credits) for bar in bars)
    per_second = TIME_LENGTH / max(bar.seconds for bar in bars)
    bold, right = ' font-weight="600"', ' text-anchor="end"'

    def row(bar: Bar, y: int) -> Iterator[str]:
        colour = OURS if bar.is_ours else PEER
        style = f' fill="{OURS}"{bold}' if bar.is_ours else ""
        first, second = (credits * per_credit for credits in bar.credits)
        bill = f"{sum(bar.credits) / least:.2f}\N{MULTIPLICATION SIGN}"
        yield text(12, y, bar.name, style)
        yield rect(BILL, y, first, colour)
        yield rect(BILL + first, y, second, colour, SECOND_DAY_OPACITY)
        yield text(BILL + max(first + second, least * per_credit) + 6, y, bill, style)
        yield rect(TIME, y, bar.seconds * per_second, colour)
        yield text(TIME + bar.seconds * per_second + 6, y, f"{bar.seconds:.0f} s", style)
        yield text(WIDTH - 2, y, f"{bar.pages:,}", style + right)

    parts = [
        text(BILL, 16, "The bill", bold),
        rect(BILL + 66, 16, BAR, PEER),
        text(BILL + 85, 16, "day 1"),
        rect(BILL + 134, 16, BAR, PEER, SECOND_DAY_OPACITY),
        text(BILL + 153, 16, "day 2"),
        text(TIME, 16, "Time", bold),
        text(WIDTH - 2, 16, "Real pages", bold + right),
        text(WIDTH - 2, 34, f"of {wanted:,}", right),
    ]
    y = TOP - ROW
    for title, group in groups.items():
        parts.append(text(0, y, title, ' font-style="italic"'))
        for bar in group:
            y += ROW
            parts += row(bar, y)
        y += ROW + 8
    x = BILL + least * per_credit
    parts.append(f'<path d="M{x:.1f} {TOP - 18}V{y - 20}" stroke="{INK}" stroke-dasharray="3 3"/>')
    parts.append(text(x, y - 6, f"the least possible: {least:,} credits", ' text-anchor="middle"'))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y}" width="{WIDTH}"'
            f' role="img" font-family="Helvetica, Arial, sans-serif" font-size="14" fill="{INK}">',
            "<title>The bill, time and real pages of each client over two days</title>",
            *parts,
            "</svg>\n",
        ]
    )
