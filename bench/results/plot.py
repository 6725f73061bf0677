"""Success on validation tasks against computed tokens, as an SVG picture."""

from itertools import product
from statistics import mean

from bench.results.plan import Setup, seed_names
from bench.results.tables import list_finished

LEFT, RIGHT, TOP, BOTTOM = 50, 470, 15, 255
LABEL_HEIGHT = 16
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b8860b", "#333333", "#56b4e9")
STYLES = list(product(("none", "6 3", "2 3"), COLOURS))
Point = tuple[float, float]


def text(x: float, y: float, words: str, anchor: str, colour: str = "#333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def mean_curve(setup: Setup, arm: str) -> list[Point]:
    """From the warm start's last validation, through the seeds' means."""
    curves = [setup.read(name)["curve"] for name in seed_names(arm)]
    start = (0.0, setup.read("warm")["curve"][-1][1])
    return [start] + [
        (mean(x for x, _ in points), mean(y for _, y in points))
        for points in zip(*curves, strict=False)  # one long step may pass two validations
    ]


def draw(setup: Setup) -> str:
    curves = {arm: mean_curve(setup, arm) for arm in list_finished(setup)}
    most = max((curve[-1][0] for curve in curves.values()), default=1)

    def place(tokens: float, success: float) -> Point:
        return LEFT + (RIGHT - LEFT) * tokens / most, BOTTOM - (BOTTOM - TOP) * success

    parts = ['<rect width="660" height="300" fill="white"/>']
    for i in range(5):
        x, y = place(most * i / 4, i / 4)
        parts.append(f'<path d="M{LEFT} {y:.0f}H{RIGHT}" stroke="#ddd"/>')
        parts.append(text(LEFT - 6, y + 4, f"{25 * i}%", "end"))
        parts.append(text(x, BOTTOM + 18, f"{most * i / 4000:,.0f}k", "middle"))
    parts.append(text((LEFT + RIGHT) / 2, BOTTOM + 36, "Computed tokens", "middle"))

    # The legend is in the order of the curves' ends.
    for i, arm in enumerate(sorted(curves, key=lambda arm: -curves[arm][-1][1])):
        dashes, colour = STYLES[i]
        stroke = f'fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
        path = " ".join("{:.0f},{:.0f}".format(*place(*point)) for point in curves[arm])
        parts.append(f'<polyline points="{path}" {stroke}/>')
        y = TOP + i * LABEL_HEIGHT
        parts.append(f'<path d="M{RIGHT + 20} {y}h24" {stroke}/>')
        parts.append(text(RIGHT + 50, y + 4, arm, "start"))
    head = 'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 660 300" width="660"'
    return "\n".join([f'<svg {head} font-family="sans-serif" font-size="12">', *parts, "</svg>\n"])
