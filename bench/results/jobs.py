"""Trains and evaluates what is not done yet. Each job takes one thread, which wastes least."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path

from bench.results import probes
from bench.results.plan import RECOVERING, SEARCHING, TAUGHT_LOCALLY, Record, Setup


@dataclass(frozen=True)
class Run:
    name: str
    recipe: str
    keys: Sequence[str]


def train(setup: Setup, run: Run) -> Record:
    folder = setup.runs / run.name
    if (folder / "run.sqlite").exists():
        return setup.ask("resume", folder, "threads=1")
    recipe = setup.recipes / f"{run.recipe}.yaml"
    return setup.ask("train", recipe, *run.keys, "threads=1", "--out", folder)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_suffix(".new")
    aside.write_text(text)
    aside.replace(path)


def keep(setup: Setup, name: str, make: Callable[[], Record]) -> None:
    done = setup.runs / f"{name}.json"
    if not done.exists():
        write(done, json.dumps(make(), separators=(",", ":")) + "\n")
    write(setup.path(name), done.read_text())


def list_validations(summary: Record) -> list[list[float]]:
    """The computed tokens, teacher calls and success at each, from the start's on."""
    stage = summary["stages"][-1]
    calls = [0, *accumulate(step["metrics"]["teacher_calls"] for step in stage["history"])]
    validations = [summary["start_validation"], *stage["validations"]]
    return [
        [one["forward_tokens"], calls[one["step"]], one["success"]] for one in validations if one
    ]


def measure(setup: Setup, run: Run) -> Record:
    """Of the weights that the run stands for."""
    curve = list_validations(train(setup, run))
    tasks = ("--split", "test", "--tasks", str(setup.test_tasks))
    return setup.ask("eval", setup.runs / run.name, *tasks, "threads=1") | {"curve": curve}


@contextmanager
def workers(n_jobs: int) -> Iterator[tuple[ThreadPoolExecutor, list[Future[None]]]]:
    """Waits for the jobs that join the list. The first failure cancels those not begun."""
    pool = ThreadPoolExecutor(n_jobs)
    jobs: list[Future[None]] = []
    try:
        yield pool, jobs
        for job in jobs:
            job.result()
    finally:
        pool.shutdown(cancel_futures=True)


def run_all(
    setup: Setup, arms: Sequence[str], seeds: Sequence[int], keys: Sequence[str], n_jobs: int
) -> None:
    """`keys` override every arm's recipe. Every arm gets one seed before any gets a second."""
    firsts = ["warm", "teacher"] if TAUGHT_LOCALLY in arms else ["warm"]
    later = [Run(f"{arm}-{seed}", arm, [f"seed={seed}", *keys]) for seed in seeds for arm in arms]
    for runs in ([Run(name, name, []) for name in firsts], later):
        with workers(n_jobs) as (pool, jobs):
            jobs += [pool.submit(keep, setup, r.name, partial(measure, setup, r)) for r in runs]


def probe_all(setup: Setup, arms: Sequence[str], seeds: Sequence[int], n_jobs: int) -> None:
    """Of arms that have run."""
    played = ["warm", *(f"{arm}-{seed}" for seed in seeds for arm in arms)]
    work: dict[str, Callable[[], Record]] = {
        f"free-{name}": partial(probes.play_freely, setup, name) for name in played
    }
    if RECOVERING in arms:
        train(setup, Run("mistakes", "mistakes", []))
        for name in ("warm", *(f"{RECOVERING}-{seed}" for seed in seeds)):
            work[f"recovery-{name}"] = partial(probes.recover, setup, name)
    if SEARCHING in arms:
        for name in (f"{SEARCHING}-{seed}" for seed in seeds):
            work[f"search-{name}"] = partial(probes.search, setup, name)
    with workers(n_jobs) as (pool, jobs):
        jobs += [pool.submit(keep, setup, name, make) for name, make in work.items()]
