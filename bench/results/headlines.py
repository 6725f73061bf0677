"""The best recipes on ALFWorld and WebShop, whose files the user must name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import mean

from bench.results import jobs
from bench.results.figures import percent, table
from bench.results.plan import Record, Setup

WHOLE_SPLIT = ("--tasks", "1000000")


@dataclass(frozen=True)
class Play:
    weights: str  # what follows RUN@
    split: str
    keys: Sequence[str] = ()


@dataclass(frozen=True)
class Headline:
    settings: str  # of the environment, after its path
    plays: Mapping[str, Play]


ROOMS = {"seen": "valid_seen", "unseen": "valid_unseen"}
# A row's label, its weights, and its keys.
ALFWORLD = {
    "trie": ("After `pivotq`, with the action trie", "best", ()),
    "free": ("Without it", "best", ("constrain=false",)),
    "warm-trie": ("The warm start (`sft`), with the trie", "0", ()),
    "warm-free": ("Without it", "0", ("constrain=false",)),
}
HEADLINES = {
    "alfworld": Headline(
        "text=short",
        {
            f"{row}-{rooms}": Play(weights, split, keys)
            for row, (_, weights, keys) in ALFWORLD.items()
            for rooms, split in ROOMS.items()
        },
    ),
    "webshop": Headline("pages=short,results=3,values=3", {"best": Play("best", "test")}),
}


def run(setup: Setup, name: str, files: str) -> None:
    headline = HEADLINES[name]
    best = jobs.Run(name, f"../{name}-best", [f"env={name}:{files},{headline.settings}"])

    def measure(play: Play) -> Record:
        jobs.train(setup, best)
        weights = f"{setup.runs / name}@{play.weights}"
        keys = (*play.keys, "threads=1")
        return setup.ask("eval", weights, "--split", play.split, *WHOLE_SPLIT, *keys)

    for label, play in headline.plays.items():
        jobs.keep(setup, f"{name}-{label}", partial(measure, play))


def mean_over_kinds(evaluations: Sequence[Record]) -> float:
    """Each type of task weighs the same, as in PivotOPD's paper."""
    outcomes = [one for evaluation in evaluations for one in evaluation["outcomes"]]
    kinds = sorted({one["kind"] for one in outcomes})
    shares: list[float] = [
        mean(one["success"] for one in outcomes if one["kind"] == kind) for kind in kinds
    ]
    return mean(shares)


def alfworld(setup: Setup) -> str:
    rows = []
    for row, (label, _, _) in ALFWORLD.items():
        both = [setup.read(f"alfworld-{row}-{rooms}") for rooms in ROOMS]
        cells = [percent(one, "success") for one in both]
        rows.append([label, *cells, f"{100 * mean_over_kinds(both):.1f}"])
    return table(["Success, %", "140 seen", "134 unseen", "Mean of six types"], rows)


def webshop(setup: Setup) -> str:
    best = setup.read("webshop-best")
    row = [str(best["tasks"]), percent(best, "success"), f"{best['reward']:.3f}"]
    return table(["Test goals", "Success, %", "Mean reward"], [row])
