"""Draws the month as an SVG, in colours that read on white and on black."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

WIDTH, TOP, ROW, THICKNESS = 840, 72, 42, 18
# Where each column starts, and the length of its longest bar.
CREDITS, CREDITS_LENGTH = 205, 230
WRONG, WRONG_LENGTH = 520, 60
TIME, TIME_LENGTH = 715, 85
OURS, PEER, BOUND, INK = "#2f81f7", "#8b949e", "#2da44e", "#737c87"
FONTS = "Helvetica, Arial, sans-serif"
BOLD, SMALL = ' font-weight="600"', ' font-size="12"'


@dataclass(frozen=True)
class Bar:
    name: str
    setting: str
    credits: int
    wrong: float
    """The share of the rows that are wrong after a night, on average."""
    worst: float
    minutes: float


def plot(title: str, bars: Sequence[Bar]) -> str:
    """The first bar is ours, and the last is the least that anyone could pay."""
    per_credit = CREDITS_LENGTH / max(bar.credits for bar in bars)
    per_wrong = WRONG_LENGTH / max(bar.wrong for bar in bars)
    per_minute = TIME_LENGTH / max(bar.minutes for bar in bars)

    def row(bar: Bar, y: int) -> Iterator[str]:
        colour = OURS if bar is bars[0] else BOUND if bar is bars[-1] else PEER
        ink = "" if colour == PEER else f' fill="{colour}"'
        style = ink + (BOLD if colour == OURS else "")
        yield _text(2, y - 5, bar.name, ink + BOLD)
        yield _text(2, y + 10, bar.setting, ink + SMALL)
        wrong = f"{bar.wrong:.2%} ({bar.worst:.0%})" if bar.wrong else "none"
        for x, length, label in [
            (CREDITS, bar.credits * per_credit, f"{bar.credits:,}"),
            (WRONG, bar.wrong * per_wrong, wrong),
            (TIME, bar.minutes * per_minute, f"{bar.minutes:.1f}"),
        ]:
            place = f'x="{x}" y="{y - 12}" width="{length:.1f}" height="{THICKNESS}"'
            yield f'<rect {place} fill="{colour}"/>'
            yield _text(x + length + (6 if length else 0), y + 2, label, style)

    height = TOP + ROW * len(bars) - 16
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img"'
            f' width="{WIDTH}" font-family="{FONTS}" font-size="14" fill="{INK}">',
            f"<title>{escape(title)}</title>",
            _text(2, 16, title, BOLD + ' font-size="16"'),
            _text(CREDITS, TOP - 24, "Credits for the month", BOLD),
            _text(WRONG, TOP - 24, "Wrong rows (worst night)", BOLD),
            _text(TIME, TOP - 24, "Minutes a night", BOLD),
            *(part for n, bar in enumerate(bars) for part in row(bar, TOP + n * ROW + 4)),
            "</svg>\n",
        ]
    )


def _text(x: float, y: float, words: str, style: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(words)}</text>'
