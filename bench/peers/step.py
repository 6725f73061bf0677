"""The part `step`: hairpin takes a whole step of GRPO, and PyTorch then replays it."""

import os
from collections.abc import Callable
from pathlib import Path
from statistics import median

from bench.peers import sides
from bench.peers.job import BUILD, DEFAULT_MODEL, Job, note, run, run_module, run_program
from bench.peers.results import Record, Results, print_table, ratios, with_spread

PHASES = ["rollout", "train"]


def default_env() -> str:
    data = os.environ.get("HAIRPIN_DATA")
    return f"alfworld:{Path(data) / 'alfworld' / 'games.tar.xz'}" if data else "household"


def run_hairpin(job: Job, tasks: int, attempts: int, turns: int, threads: int | None) -> Record:
    """Leaves the record of the step in the job's scratch folder."""
    settings = {
        "model": job.options.model or DEFAULT_MODEL,
        "env": job.options.env,
        "stages.0.tasks": tasks,
        "stages.0.group": attempts,
        "max_turns": turns,
        "threads": threads or 0,
    }
    overrides = [f"{key}={value}" for key, value in settings.items()]
    return run_program("whole_step", job.scratch, *overrides, *job.options.keys) | {
        "settings": settings
    }


def measure_round(job: Job, index: int) -> None:
    options = job.options
    note(f"round {index + 1}: hairpin's step")
    ours = run_hairpin(job, options.tasks, options.attempts, options.turns, options.threads)
    is_gpu = ours["kernels"] == "cuda"
    if is_gpu:
        ours["peak_gflops"] = run([BUILD / "hairpin", "bench", "--json", "--workloads=decode_1"])[
            "peak_gflops"
        ]
    job.results.add("step", round=index, side="hairpin", **ours)
    request = {
        "folder": str(job.scratch),
        "device": "cuda" if is_gpu else "cpu",
        "dtype": sides.training_dtype(job, ours["threads"]),
        "threads": ours["threads"],
    }
    note(f"round {index + 1}: PyTorch's step")
    theirs = run_module("torch_step", request, sides.REUSE_MEMORY)
    job.results.add("step", round=index, side="PyTorch", **theirs)


def measure(job: Job) -> None:
    for index in range(job.options.rounds):
        measure_round(job, index)


def total(record: Record, key: str, phases: list[str] = PHASES) -> float:
    return sum(record["phases"][name][key] for name in phases if name in record["phases"])


def seconds(rounds: list[Record], phases: list[str] = PHASES) -> list[float]:
    return [total(record, "seconds", phases) for record in rounds]


def table(columns: dict[str, list[Record]]) -> list[list[str]]:
    """Tokens are the same in every round."""
    ours = columns["hairpin"]

    def row(name: str, cell: Callable[[list[Record]], str]) -> list[str]:
        return [name, *map(cell, columns.values())]

    def gains(rounds: list[Record]) -> list[float]:
        return ratios(seconds(rounds), seconds(ours))

    def token_gain(rounds: list[Record]) -> float:
        theirs, own = (total(r, "forward") + total(r, "backward") for r in (rounds[0], ours[0]))
        return theirs / own

    def tokens_row(key: str, phase: str) -> list[str]:
        return row(f"tokens {key} in {phase}", lambda rs: f"{total(rs[0], key, [phase]):,}")

    def seconds_row(name: str, phases: list[str]) -> list[str]:
        return row(f"{name}, s", lambda rs: with_spread(seconds(rs, phases), 1))

    return [
        ["median (range)", *columns],
        *(seconds_row(phase, [phase]) for phase in PHASES),
        seconds_row("whole step", PHASES),
        row("peak memory, GB", lambda rs: with_spread([r["peak_bytes"] / 1e9 for r in rs], 2)),
        *(tokens_row("forward", phase) for phase in PHASES),
        tokens_row("backward", "train"),
        row("hairpin's gain", lambda rs: with_spread(gains(rs), 2)),
        row("  from fewer tokens", lambda rs: f"{token_gain(rs):.2f}"),
        row("  from time per token", lambda rs: f"{median(gains(rs)) / token_gain(rs):.2f}"),
        row("worst log-prob gap", lambda rs: f"{max(r.get('logp_error', 0) for r in rs):.4f}"),
        row("gradient norm", lambda rs: f"{rs[0]['grad_norm']:.4f}"),
    ]


def share_of_peak(ours: Record, layer_weights: int) -> float:
    """With an adapter, a token costs two operations for each weight in either direction."""
    operations = 2 * layer_weights * (total(ours, "forward") + total(ours, "backward"))
    return operations / total(ours, "seconds") / 1e9 / float(ours["peak_gflops"])


def report(results: Results) -> None:
    ours, theirs = (results.select("step", side=side) for side in ("hairpin", "PyTorch"))
    first = ours[0]
    settings = first["settings"]
    print(
        f"Whole step: {settings['model']} on {settings['env'].partition(':')[0]}, "
        f"{settings['stages.0.tasks']} tasks x {settings['stages.0.group']} attempts x "
        f"{first['turns']:.1f} turns, threads: {first['threads']}, rounds: {len(ours)}"
    )
    print(f"hairpin: {first['kernels']} kernels")
    for record in theirs[:1]:
        print(f"PyTorch: {record['build']}, {record['dtype']}")
        if "peak_gflops" in first:
            share = median(share_of_peak(r, record["layer_weights"]) for r in ours)
            print(f"hairpin's layers reach {share:.1%} of {first['peak_gflops']:,.0f} GFLOP/s")
    requested = (f"{phase['requested']:,} in {name}" for name, phase in first["phases"].items())
    print(f"Tokens requested, with each turn counted alone: {', '.join(requested)}")
    print_table(table({"hairpin": ours} | ({"PyTorch": theirs} if theirs else {})))
