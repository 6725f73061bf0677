"""The tables of docs/results.md, from the outcome files."""

import re
from statistics import mean

from bench.results import claims, headlines
from bench.results.figures import compare, percent, table
from bench.results.plan import ARMS, RATES, Setup, best_rate, seed_names, try_name


def list_finished(setup: Setup) -> list[str]:
    return [arm for arm in ARMS if setup.has(seed_names(arm))]


def methods(setup: Setup) -> str:
    arms = list_finished(setup)
    names = ["warm", *(name for arm in arms for name in seed_names(arm))]
    warm, *groups = compare(setup, map(setup.read, names))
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


def verdicts(setup: Setup) -> str:
    return table(["Claim", "Measured as", "Points", "At this budget"], claims.list_rows(setup))


def tuning(setup: Setup) -> str:
    def cell(arm: str, rate: str) -> str:
        text = f"{rate}: {100 * setup.read(try_name(arm, rate))['success']:.0f}%"
        return f"**{text}**" if rate == best_rate(setup, arm) else text

    tuned = [a for a in RATES if setup.has(try_name(a, rate) for rate in RATES[a])]
    rows = [[f"`{arm}`", *(cell(arm, rate) for rate in RATES[arm])] for arm in tuned]
    return table(["Method", "First try", "Second try"], rows)


def fill(setup: Setup, page: str) -> str:
    """Rewrites what stands between <!-- NAME --> and <!-- end -->."""
    makers = {
        "alfworld": headlines.alfworld,
        "webshop": headlines.webshop,
        "methods": methods,
        "claims": verdicts,
        "tuning": tuning,
    }
    return re.sub(
        rf"(<!-- ({'|'.join(makers)}) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}\n{makers[match[2]](setup)}\n{match[3]}",
        page,
        flags=re.DOTALL,
    )
