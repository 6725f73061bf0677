"""Trains and evaluates what is not done yet. Each job takes one thread, which wastes least."""

import json
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from bench.results.plan import ARMS, SEEDS, Record, Setup, best_rate, seed_names, try_name


def train(setup: Setup, recipe: str, name: str, keys: Sequence[str]) -> Record:
    run = setup.runs / name
    if (run / "run.sqlite").exists():
        return setup.ask("resume", run, "threads=1")
    return setup.ask("train", setup.recipes / f"{recipe}.yaml", *keys, "threads=1", "--out", run)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_suffix(".new")
    aside.write_text(text)
    aside.replace(path)


def measure(setup: Setup, recipe: str, name: str, keys: Sequence[str], split: str, n: int) -> None:
    done = setup.runs / f"{name}.json"
    if not done.exists():
        stage = train(setup, recipe, name, keys)["stages"][-1]
        result = setup.ask(
            "eval", setup.runs / name, "--split", split, "--tasks", str(n), "threads=1"
        )
        result["curve"] = [[v["forward_tokens"], v["success"]] for v in stage["validations"]]
        write(done, json.dumps(result, separators=(",", ":")) + "\n")
    # A run names the one that it starts from by its whole path, which is nobody else's business.
    write(setup.path(name), done.read_text().replace(f"{Path.cwd()}/", ""))


def run_all(setup: Setup, arms: Sequence[str], keys: Sequence[str], n_jobs: int) -> None:
    """`keys` override every arm's recipe."""
    train(setup, "warm", "warm", [])
    if "opd" in arms:
        train(setup, "teacher", "teacher", [])

    def tune(arm: str, rate: str) -> None:
        own = [f"stages.0.lr={rate}", *keys, "stages.0.validations=0"]
        measure(setup, arm, try_name(arm, rate), own, "validation", setup.tuning_tasks)

    def test(arm: str, seed: int, name: str, tries: Sequence[Future[None]]) -> None:
        for one in tries:
            one.result()
        own = [f"stages.0.lr={best_rate(setup, arm)}", f"seed={seed}", *keys]
        measure(setup, arm, name, own, "test", setup.test_tasks)

    pool = ThreadPoolExecutor(n_jobs)
    try:
        jobs = [pool.submit(measure, setup, "warm", "warm", [], "test", setup.test_tasks)]
        for arm in arms:
            tries = [pool.submit(tune, arm, rate) for rate in ARMS[arm]]
            for seed, name in zip(SEEDS, seed_names(arm), strict=True):
                jobs.append(pool.submit(test, arm, seed, name, tries))
        for job in jobs:
            job.result()
    finally:
        pool.shutdown(cancel_futures=True)
