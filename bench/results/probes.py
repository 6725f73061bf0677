"""What is measured besides success: replays of mistakes, search and free decoding.

Each is kept in the form of an evaluation, so that `hairpin compare` can pool and pair it.
"""

from bench.results.plan import Record, Setup

SEARCH = ("--selection", "ucb", "search.critic=none", "search.tokens=1500")
SPARE_TURNS = 4  # a policy must look for things that the distance knows the place of
PLAYS = ("search", "one_try", "best_of_n")


def as_evaluation(origin: Record, what: str, outcomes: list[Record]) -> Record:
    """`origin` says whose weights played. `what` keeps it from being pooled with another probe."""
    return {key: origin[key] for key in ("env", "split", "digests")} | {
        "settings": origin["settings"] | {"probe": what},
        "outcomes": [{"task": one["task"], "success": bool(one["success"])} for one in outcomes],
    }


def leaves_time(episode: Record, max_turns: int) -> bool:
    """Whether a player who knew everything could still win after the pivot, with turns to spare."""
    distance: int = episode["distance"][1]
    return 0 <= distance <= max_turns - episode["pivot"] - SPARE_TURNS


def recover(setup: Setup, name: str) -> Record:
    """Every policy gets the same mistakes: the first in each of the warm start's lost tests."""
    options = ("--recovery", "--replays", "1", "--mistakes", str(setup.probe_tasks))
    policy = ("--policy", str(setup.runs / name))
    report = setup.ask("blame", setup.runs / "mistakes@start", *options, *policy, "threads=1")
    origin = setup.read(name)
    outcomes = [
        {"task": one["task"], "success": one["replays"]["kept"]}
        for one in report["episodes"]
        if "replays" in one and leaves_time(one, int(origin["settings"]["max_turns"]))
    ]
    return as_evaluation(origin, "recovery", outcomes)


def play_freely(setup: Setup, name: str) -> Record:
    """As an exported model plays, with nothing to hold it to the listed actions."""
    tasks = ("--split", "test", "--tasks", str(setup.probe_tasks))
    found = setup.ask("eval", setup.runs / name, *tasks, "constrain=false", "threads=1")
    return as_evaluation(setup.read(name), "free", found["outcomes"])


def search(setup: Setup, name: str) -> Record:
    """An evaluation for each of PLAYS."""
    tasks = ("--split", "test", "--tasks", str(setup.probe_tasks))
    found = setup.ask("eval", setup.runs / name, *tasks, "--search", *SEARCH, "threads=1")
    origin = setup.read(name)
    return {play: as_evaluation(origin, play, found.get(play, found)["outcomes"]) for play in PLAYS}
