"""The tables of docs/results.md, from the outcome files. `hairpin compare` does the statistics."""

import re
from collections.abc import Sequence
from statistics import mean

from bench.results.plan import ARMS, Record, Setup, best_rate, seed_names, try_name

# A claim, the arm that it favours, and the other.
CLAIMS = (
    ("PivotOPD beats GRPO", "pivotopd", "grpo"),
    ("Recovery adds to prevention", "pivotopd", "pivotopd-prevention"),
    ("Step-level pairs beat episode-level ones", "agentq", "dpo"),
    ("Ours: correcting the pivot adds to PivotOPD", "pivotopd-correct", "pivotopd"),
)


def list_finished(setup: Setup) -> list[str]:
    return [arm for arm in ARMS if all(setup.path(name).exists() for name in seed_names(arm))]


def compare(setup: Setup, names: Sequence[str]) -> list[Record]:
    groups: list[Record] = setup.ask("compare", *map(setup.path, names))["groups"]
    return groups


def percent(record: Record, key: str, sign: str = "") -> str:
    value, low, high = (f"{100 * x:{sign}.1f}" for x in (record[key], *record["interval"]))
    return f"{value} [{low}, {high}]"


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows))


def methods(setup: Setup) -> str:
    arms = list_finished(setup)
    warm, *groups = compare(setup, ["warm", *(name for arm in arms for name in seed_names(arm))])
    rows = [["Warm start", percent(warm, "success"), "", "", "", ""]]
    for arm, group in zip(arms, groups, strict=True):
        costs = [run["training"] for run in group["runs"]]
        rows.append(
            [
                f"`{arm}`",
                percent(group, "success"),
                ", ".join(f"{100 * run['success']:.0f}" for run in group["runs"]),
                percent(group["gain"], "gain", "+"),
                f"{mean(cost['computed_tokens'] for cost in costs):,.0f}",
                f"{mean(cost['teacher_calls'] for cost in costs):,.0f}",
            ]
        )
    head = ["Arm", "Success, %", "By seed", "Gain", "Tokens", "Teacher calls"]
    missing = ", ".join(f"`{arm}`" for arm in ARMS if arm not in arms)
    return table(head, rows) + (f"\nNot run yet: {missing}.\n" if missing else "")


def claims(setup: Setup) -> str:
    rows = []
    for claim, favoured, other in CLAIMS:
        verdict, size = "Not run yet", ""
        if {favoured, other} <= set(list_finished(setup)):
            gain = compare(setup, seed_names(other) + seed_names(favoured))[1]["gain"]
            verdict = "Holds" if gain["gain"] > 0 else "Fails"
            verdict = "Can't be told" if gain["within_noise"] else verdict
            size = percent(gain, "gain", "+")
        rows.append([claim, f"`{favoured}` less `{other}`", size, verdict])
    return table(["Claim", "Measured as", "Difference", "At this budget"], rows)


def tuning(setup: Setup) -> str:
    def cell(arm: str, rate: str) -> str:
        text = f"{rate}: {100 * setup.read(try_name(arm, rate))['success']:.0f}%"
        return f"**{text}**" if rate == best_rate(setup, arm) else text

    tuned = [a for a in ARMS if all(setup.path(try_name(a, rate)).exists() for rate in ARMS[a])]
    rows = [[f"`{arm}`", *(cell(arm, rate) for rate in ARMS[arm])] for arm in tuned]
    return table(["Arm", "First try", "Second try"], rows)


def fill(setup: Setup, page: str) -> str:
    """Rewrites what stands between <!-- NAME --> and <!-- end -->."""
    makers = {"methods": methods, "claims": claims, "tuning": tuning}
    return re.sub(
        rf"(<!-- ({'|'.join(makers)}) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}\n{makers[match[2]](setup)}\n{match[3]}",
        page,
        flags=re.DOTALL,
    )
