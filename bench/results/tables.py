"""The tables of docs/results.md, from the outcome files."""

import re
from statistics import mean

from bench.results import claims, headlines
from bench.results.figures import compare, percent, table
from bench.results.plan import ARMS, Setup


def list_begun(setup: Setup) -> list[str]:
    return [arm for arm in ARMS if setup.list_kept(arm)]


def success_when_free(setup: Setup, names: list[str]) -> str:
    kept = [f"free-{name}" for name in names if setup.has([f"free-{name}"])]
    won = [one["success"] for name in kept for one in setup.read(name)["outcomes"]]
    return f"{100 * mean(won):.0f}" if won else ""


def methods(setup: Setup) -> str:
    arms = list_begun(setup)
    names = ["warm", *(name for arm in arms for name in setup.list_kept(arm))]
    warm, *groups = compare(setup, map(setup.read, names))
    free = success_when_free(setup, ["warm"])
    rows = [["`warm`", "The warm start", percent(warm, "success"), "", free, "", ""]]
    if setup.has(["teacher"]):
        success = percent(setup.read("teacher"), "success")
        rows.append(["`teacher`", "The small model that teaches", success, "", "", "", ""])
    for arm, group in zip(arms, groups, strict=True):
        costs = [run["training"] for run in group["runs"]]
        rows.append(
            [
                f"`{arm}`",
                ARMS[arm],
                percent(group, "success"),
                ", ".join(f"{100 * run['success']:.1f}" for run in group["runs"]),
                success_when_free(setup, setup.list_kept(arm)),
                f"{mean(cost['computed_tokens'] for cost in costs) / 1000:,.0f}k",
                f"{mean(cost['teacher_calls'] for cost in costs):,.0f}",
            ]
        )
    head = ["Recipe", "What it is", "Success, %", "By seed", "Free, %", "Tokens", "Teacher calls"]
    missing = ", ".join(f"`{arm}`" for arm in ARMS if arm not in arms)
    return table(head, rows) + (f"\nNot run yet: {missing}.\n" if missing else "")


def verdicts(setup: Setup) -> str:
    return table(["Claim", "Measured as", "Points", "Here it"], claims.list_rows(setup))


def fill(setup: Setup, page: str) -> str:
    """Rewrites what stands between <!-- NAME --> and <!-- end -->."""
    makers = {
        "alfworld": headlines.alfworld,
        "webshop": headlines.webshop,
        "methods": methods,
        "claims": verdicts,
    }
    return re.sub(
        rf"(<!-- ({'|'.join(makers)}) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}\n{makers[match[2]](setup)}\n{match[3]}",
        page,
        flags=re.DOTALL,
    )
