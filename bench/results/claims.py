"""Whether each claim holds, fails, or can't be told from noise."""

from collections.abc import Iterable, Sequence

from bench.results.figures import compare, percent
from bench.results.plan import RECOVERING, SEARCHING, Record, Setup, seed_names

# A claim, the arm that it favours, and the other.
PAPERS = (
    ("PivotOPD beats GRPO", "pivotopd", "grpo"),
    ("Recovery adds to prevention", "pivotopd", "pivotopd-prevention"),
    ("Step-level pairs beat episode-level ones", "agentq", "dpo"),
)
OURS = (
    ("Ours: searching only the pivots beats PivotOPD", "pivotq", "pivotopd"),
    ("Ours: it beats searching everywhere", "pivotq", "agentq"),
    ("Ours: it beats PivotOPD when the teacher errs", "pivotq-wrong", "pivotopd-wrong"),
    ("Ours: trying the teacher's advice beats trusting it", "pivotq", "pivotq-trusting"),
    ("Ours: it does when the teacher errs", "pivotq-wrong", "pivotq-trusting-wrong"),
)
NOT_RUN = ["", "Not run yet"]
UNTOLD = "Can't be told"


def judge(setup: Setup, favoured: Iterable[Record], other: Iterable[Record]) -> list[str]:
    _, group = compare(setup, [*other, *favoured])
    gain = group["gain"]
    verdict = "Holds" if gain["gain"] > 0 else "Fails"
    return [percent(gain, "gain", "+"), UNTOLD if gain["within_noise"] else verdict]


def judge_files(setup: Setup, favoured: Sequence[str], other: Sequence[str]) -> list[str]:
    if not setup.has([*favoured, *other]):
        return NOT_RUN
    return judge(setup, map(setup.read, favoured), map(setup.read, other))


def judge_search(setup: Setup, rival: str) -> list[str]:
    names = seed_names(SEARCHING, "search-")
    if not setup.has(names):
        return NOT_RUN
    return judge(setup, *([setup.read(name)[play] for name in names] for play in ("search", rival)))


def judge_distillation(setup: Setup) -> list[str]:
    """To leave those failures is to lose most of them still."""
    if not setup.has(["pivots", *seed_names("opd")]):
        return NOT_RUN
    pivots, runs = setup.read("pivots"), [setup.read(name) for name in seed_names("opd")]
    for run in runs:
        run["outcomes"] = [one for one in run["outcomes"] if pivots.get(one["task"])]
    [group] = compare(setup, runs)
    low, high = group["interval"]
    return [percent(group, "success"), "Holds" if high < 0.5 else "Fails" if low > 0.5 else UNTOLD]


def list_rows(setup: Setup) -> list[list[str]]:
    def between(claim: str, favoured: str, other: str) -> list[str]:
        cells = judge_files(setup, seed_names(favoured), seed_names(other))
        return [claim, f"`{favoured}` less `{other}`", *cells]

    return [
        *(between(*claim) for claim in PAPERS),
        [
            "Plain distillation leaves the failures that hold a pivot",
            "`opd` wins under half of the warm start's losses that hold one",
            *judge_distillation(setup),
        ],
        [
            "Training raises the recovery rate",
            f"`{RECOVERING}` less the warm start",
            *judge_files(setup, seed_names(RECOVERING, "recovery-"), ["recovery-warm"]),
        ],
        [
            "Search adds to training",
            f"`{SEARCHING}` with search, less one try",
            *judge_search(setup, "one_try"),
        ],
        [
            "And more than plain tries would",
            "The same, less best-of-n at that cost",
            *judge_search(setup, "best_of_n"),
        ],
        *(between(*claim) for claim in OURS),
    ]
