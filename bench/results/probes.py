"""What the papers' claims need besides success: replays of mistakes, and search.

Each is kept in the form of an evaluation, so that `hairpin compare` can pool and pair it.
"""

from bench.results.plan import Record, Setup

SEARCH = ("search.critic=none", "search.tokens=400")
PLAYS = ("search", "one_try", "best_of_n")


def as_evaluation(origin: Record, what: str, outcomes: list[Record]) -> Record:
    """`origin` says whose weights played. `what` keeps it from being pooled with another probe."""
    return {key: origin[key] for key in ("env", "split", "digests")} | {
        "settings": origin["settings"] | {"probe": what},
        "outcomes": [{"task": one["task"], "success": bool(one["success"])} for one in outcomes],
    }


def blame(setup: Setup, *options: str) -> list[Record]:
    """The warm start's test episodes."""
    report = setup.ask("blame", setup.runs / "mistakes@start", *options, "threads=1")
    episodes: list[Record] = report["episodes"]
    return episodes


def find_pivots(setup: Setup) -> Record:
    """Whether each task that the warm start loses holds a pivot."""
    episodes = blame(setup, "--replays", "0")
    return {one["task"]: one["pivot"] is not None for one in episodes if not one["success"]}


def recover(setup: Setup, name: str, run: str) -> Record:
    """Every policy gets the same mistakes."""
    options = ("--recovery", "--replays", "1", "--mistakes", str(setup.probe_tasks))
    outcomes = [
        {"task": one["task"], "success": one["replays"]["kept"]}
        for one in blame(setup, *options, "--policy", str(setup.runs / run))
        if "replays" in one
    ]
    return as_evaluation(setup.read(name), "recovery", outcomes)


def search(setup: Setup, name: str, run: str) -> Record:
    """An evaluation for each of PLAYS."""
    tasks = ("--split", "test", "--tasks", str(setup.probe_tasks))
    found = setup.ask("eval", setup.runs / run, *tasks, "--search", *SEARCH, "threads=1")
    origin = setup.read(name)
    return {play: as_evaluation(origin, play, found.get(play, found)["outcomes"]) for play in PLAYS}
