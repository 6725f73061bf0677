"""Success on validation tasks against computed tokens and teacher calls, as an SVG picture."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from statistics import mean

from bench.results.plan import Setup
from bench.results.tables import list_begun

WIDTH, HEIGHT = 860, 300
PANEL, TOP, BOTTOM = 300, 15, 255  # a panel's width, and its edges
LEFTS = (45, 415)
LOWEST = 0.4  # success, at a panel's foot
LABEL_HEIGHT = 16
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b8860b", "#333333")
STYLES = list(product(("none", "6 3"), COLOURS))
Point = tuple[float, ...]  # tokens, calls and success


def text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="#333">{words}</text>'


def mean_curve(setup: Setup, arm: str) -> list[Point]:
    """The seeds' means, validation by validation. A seed that has stopped keeps its last point."""
    curves = [setup.read(name)["curve"] for name in setup.list_kept(arm)]
    return [
        tuple(map(mean, zip(*(curve[min(i, len(curve) - 1)] for curve in curves), strict=True)))
        for i in range(max(map(len, curves)))
    ]


def height_of(success: float) -> float:
    return BOTTOM - (BOTTOM - TOP) * max(success - LOWEST, 0) / (1 - LOWEST)


def axes(left: float, title: str, ticks: Sequence[tuple[float, str]]) -> list[str]:
    """A tick has its share of the panel's width, and its label."""
    parts = [text(left + PANEL / 2, BOTTOM + 36, title, "middle")]
    for percent in range(round(100 * LOWEST), 101, 20):
        y = height_of(percent / 100)
        parts.append(f'<path d="M{left} {y:.0f}h{PANEL}" stroke="#ddd"/>')
        parts.append(text(left - 6, y + 4, f"{percent}%", "end"))
    return parts + [text(left + PANEL * at, BOTTOM + 18, label, "middle") for at, label in ticks]


def line(curve: Sequence[Point], left: float, share: Callable[[Point], float], stroke: str) -> str:
    path = " ".join(f"{left + PANEL * share(one):.0f},{height_of(one[2]):.0f}" for one in curve)
    return f'<polyline points="{path}" {stroke}/>'


def draw(setup: Setup) -> str:
    curves = {arm: mean_curve(setup, arm) for arm in list_begun(setup)}
    most = math.ceil(max((curve[-1][0] for curve in curves.values()), default=1) / 2e5) * 2e5
    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
    parts += axes(
        LEFTS[0], "Computed tokens", [(i / 4, f"{most * i / 4e3:,.0f}k") for i in range(5)]
    )
    calls = ("0 to 10", "100", "1,000", "10,000")
    parts += axes(LEFTS[1], "Teacher calls", [(i / 3.5, label) for i, label in enumerate(calls)])

    def by_calls(point: Point) -> float:
        return math.log10(max(point[1], 10) / 10) / 3.5

    # The legend is in the order of the curves' ends.
    for i, arm in enumerate(sorted(curves, key=lambda arm: -curves[arm][-1][2])):
        dashes, colour = STYLES[i]
        stroke = f'fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
        parts.append(line(curves[arm], LEFTS[0], lambda point: point[0] / most, stroke))
        if curves[arm][-1][1] > 0:
            parts.append(line(curves[arm], LEFTS[1], by_calls, stroke))
        x, y = LEFTS[1] + PANEL + 20, TOP + i * LABEL_HEIGHT
        parts += [f'<path d="M{x} {y}h24" {stroke}/>', text(x + 30, y + 4, arm, "start")]
    head = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}"'
    return "\n".join([f'<svg {head} font-family="sans-serif" font-size="12">', *parts, "</svg>\n"])
