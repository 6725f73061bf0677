"""Whether each claim holds, fails, or can't be told from noise."""

from collections.abc import Iterable, Sequence

from bench.results.figures import compare, percent
from bench.results.plan import RECOVERING, SEARCHING, TAUGHT_LOCALLY, Record, Setup

# A claim, the arm that it favours, and the other.
PAPERS = (
    ("PivotOPD beats GRPO", "pivotopd", "grpo"),
    ("Agent Q beats DPO on whole episodes", "agentq", "dpo"),
    ("Agent Q beats training on wins alone", "agentq", "rft"),
)
OURS = (
    ("Ours: `agentq` beats GRPO", "agentq", "grpo"),
    ("Ours: repairs beat demonstrations at equal calls", "pivotq", "sft-few"),
    ("Ours: they beat demonstrations with no limit on calls", "pivotq", "sft"),
)
NOT_RUN = ["", "Not run yet"]
UNTOLD = "Can't be told"


def judge(setup: Setup, favoured: Iterable[Record], other: Iterable[Record]) -> list[str]:
    _, group = compare(setup, [*other, *favoured])
    gain = group["gain"]
    verdict = "Holds" if gain["gain"] > 0 else "Fails"
    return [percent(gain, "gain", "+"), UNTOLD if gain["within_noise"] else verdict]


def judge_files(setup: Setup, favoured: Sequence[str], other: Sequence[str]) -> list[str]:
    if not favoured or not other or not setup.has(other):
        return NOT_RUN
    return judge(setup, map(setup.read, favoured), map(setup.read, other))


def judge_search(setup: Setup, rival: str) -> list[str]:
    names = setup.list_kept(SEARCHING, "search-")
    if not names:
        return NOT_RUN
    return judge(setup, *([setup.read(name)[play] for name in names] for play in ("search", rival)))


def list_rows(setup: Setup) -> list[list[str]]:
    def between(claim: str, favoured: str, other: str) -> list[str]:
        cells = judge_files(setup, setup.list_kept(favoured), setup.list_kept(other))
        return [claim, f"`{favoured}` less `{other}`", *cells]

    return [
        *(between(*claim) for claim in PAPERS),
        [
            "PivotOPD raises the recovery rate",
            f"`{RECOVERING}` less the warm start",
            *judge_files(setup, setup.list_kept(RECOVERING, "recovery-"), ["recovery-warm"]),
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
        [
            "Ours: a student can pass its teacher",
            f"`{TAUGHT_LOCALLY}` less its teacher",
            *judge_files(setup, setup.list_kept(TAUGHT_LOCALLY), ["teacher"]),
        ],
    ]
