"""Trains and evaluates what is not done yet. Each job takes one thread, which wastes least."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.results import probes
from bench.results.plan import (
    RATES,
    RECOVERING,
    SEARCHING,
    SEEDS,
    Record,
    Setup,
    best_rate,
    method_of,
    run_name,
    seed_names,
    try_name,
)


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
    # A run names the one that it starts from by its whole path, which is nobody else's business.
    write(setup.path(name), done.read_text().replace(f"{Path.cwd()}/", ""))


def measure(setup: Setup, run: Run, split: str, n_tasks: int) -> Record:
    stage = train(setup, run)["stages"][-1]
    result = setup.ask(
        "eval", setup.runs / run.name, "--split", split, "--tasks", str(n_tasks), "threads=1"
    )
    return result | {"curve": [[v["forward_tokens"], v["success"]] for v in stage["validations"]]}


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


def run_all(setup: Setup, arms: Sequence[str], keys: Sequence[str], n_jobs: int) -> None:
    """`keys` override every arm's recipe."""
    warm = Run("warm", "warm", [])
    train(setup, warm)
    if "opd" in arms:
        run_all(setup, ["sft"], keys, n_jobs)  # one of its runs is the teacher

    def plan(name: str, arm: str, rate: str, seed: int) -> Run:
        return Run(name, arm, [f"stages.0.lr={rate}", f"seed={seed}", *keys])

    def tune(arm: str, rate: str) -> None:
        run = plan(try_name(arm, rate), arm, rate, SEEDS[0])
        keep(setup, run.name, partial(measure, setup, run, "validation", setup.tuning_tasks))

    def test(name: str, run: Run) -> None:
        keep(setup, name, partial(measure, setup, run, "test", setup.test_tasks))

    def test_seed(arm: str, seed: int, name: str, tries: Sequence[Future[None]]) -> None:
        for one in tries:
            one.result()
        test(name, plan(run_name(setup, arm, seed), arm, best_rate(setup, arm), seed))

    with workers(n_jobs) as (pool, jobs):
        jobs.append(pool.submit(test, "warm", warm))
        tries: dict[str, list[Future[None]]] = {}
        for arm in arms:
            if (method := method_of(arm)) not in tries:
                tries[method] = [pool.submit(tune, method, rate) for rate in RATES[method]]
            for seed, name in zip(SEEDS, seed_names(arm), strict=True):
                jobs.append(pool.submit(test_seed, arm, seed, name, tries[method]))


def probe_all(setup: Setup, arms: Sequence[str], n_jobs: int) -> None:
    """Of arms that have run."""
    work: dict[str, Callable[[], Record]] = {}
    if "opd" in arms or RECOVERING in arms:
        train(setup, Run("mistakes", "mistakes", []))
        work["pivots"] = partial(probes.find_pivots, setup)
    if RECOVERING in arms:
        work["recovery-warm"] = partial(probes.recover, setup, "warm", "warm")
    for arm in arms:
        for seed, name in zip(SEEDS, seed_names(arm), strict=True):
            run = run_name(setup, arm, seed)
            if arm == RECOVERING:
                work[f"recovery-{name}"] = partial(probes.recover, setup, name, run)
            if arm == SEARCHING:
                work[f"search-{name}"] = partial(probes.search, setup, name, run)
    with workers(n_jobs) as (pool, jobs):
        jobs += [pool.submit(keep, setup, name, make) for name, make in work.items()]
