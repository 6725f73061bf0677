"""The part `step`: hairpin takes a whole step of GRPO, and PyTorch then replays it in two ways."""

import os
from collections.abc import Callable
from pathlib import Path
from statistics import median

from bench.peers.job import BUILD, DEFAULT_MODEL, Job, note, run, run_module, run_program
from bench.peers.results import Record, Results, print_table, with_spread

BASELINES = ["best", "usual"]
PHASES = ["rollout", "score", "train"]
TRIAL_SIZES = {
    "rounds": 2,
    "sequence_tokens": 256,
    "prompt_tokens": 0,
    "decode_tokens": 0,
    "lora_rank": 16,
}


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
    return run_program("whole_step", job.scratch, *overrides) | {"settings": settings}


def faster_dtype(job: Job, threads: int) -> str:
    """At a short LoRA step. The first round finds out."""
    if not job.results.select("dtype"):
        model = job.options.model or DEFAULT_MODEL
        request = {"model": model, "threads": threads, "sizes": TRIAL_SIZES}
        for dtype in ("fp32", "bf16"):
            note(f"trying PyTorch in {dtype}")
            trial = run_module(
                "torch_rates", request | {"setting": dtype, "workloads": ["lora_step"]}
            )
            job.results.add(
                "dtype", dtype=dtype, rate=trial["tokens_per_second"].get("lora_step", 0)
            )
    return str(max(job.results.select("dtype"), key=lambda trial: trial["rate"])["dtype"])


def measure_round(job: Job, index: int) -> None:
    options = job.options
    note(f"round {index + 1}: hairpin's step")
    ours = run_hairpin(job, options.tasks, options.attempts, options.turns, options.threads)
    is_gpu = ours["kernels"] == "cuda"
    if is_gpu:
        ours["peak_gflops"] = run([BUILD / "hairpin", "bench", "--json"])["peak_gflops"]
    job.results.add("step", round=index, side="hairpin", **ours)
    request = {
        "folder": str(job.scratch),
        "device": "cuda" if is_gpu else "cpu",
        "dtype": options.dtype or faster_dtype(job, ours["threads"]),
        "threads": ours["threads"],
        "round_index": index,
        "whole": options.whole,
    }
    # The usual step takes one sample at a time, as nobody would on a GPU.
    for baseline in ["best"] if is_gpu else BASELINES:
        note(f"round {index + 1}: PyTorch's {baseline} step")
        theirs = run_module("torch_step", request | {"baseline": baseline})
        job.results.add("step", round=index, side=baseline, **theirs)


def total(record: Record, key: str, phases: list[str] = PHASES) -> float:
    return sum(record["phases"][name][key] for name in phases if name in record["phases"])


def is_scaled(record: Record, phases: list[str]) -> bool:
    return any(record["phases"].get(name, {}).get("share", 1) < 1 for name in phases)


def seconds_cell(rounds: list[Record], phases: list[str]) -> str:
    mark = "*" if is_scaled(rounds[0], phases) else ""
    return mark + with_spread([total(record, "seconds", phases) for record in rounds], 1)


def table(sides: dict[str, list[Record]]) -> list[list[str]]:
    """Tokens are the same in every round."""
    ours = sides["hairpin"]

    def row(name: str, cell: Callable[[list[Record]], str]) -> list[str]:
        return [name, *map(cell, sides.values())]

    def gain(rounds: list[Record]) -> float:
        theirs, own = (median(total(r, "seconds") for r in each) for each in (rounds, ours))
        return theirs / own

    def token_gain(rounds: list[Record]) -> float:
        theirs, own = (total(r, "forward") + total(r, "backward") for r in (rounds[0], ours[0]))
        return theirs / own

    def tokens_row(key: str, phase: str) -> list[str]:
        return row(f"tokens {key} in {phase}", lambda rs: f"{total(rs[0], key, [phase]):,}")

    return [
        ["median (range)", *sides],
        *([f"{p}, s", *(seconds_cell(rs, [p]) for rs in sides.values())] for p in PHASES),
        row("whole step, s", lambda rs: seconds_cell(rs, PHASES)),
        row("peak memory, GB", lambda rs: with_spread([r["peak_bytes"] / 1e9 for r in rs], 2)),
        *(tokens_row("forward", phase) for phase in PHASES),
        tokens_row("backward", "train"),
        row("hairpin's gain", lambda rs: f"{gain(rs):.2f}"),
        row("  from fewer tokens", lambda rs: f"{token_gain(rs):.2f}"),
        row("  from time per token", lambda rs: f"{gain(rs) / token_gain(rs):.2f}"),
        row("worst log-prob gap", lambda rs: f"{max(r.get('logp_error', 0) for r in rs):.4f}"),
        row("gradient norm", lambda rs: f"{rs[0]['grad_norm']:.4f}" if rs[0]["grad_norm"] else "-"),
    ]


def share_of_peak(ours: Record, layer_weights: int) -> float:
    """With an adapter, a token costs two operations for each weight in either direction."""
    operations = 2 * layer_weights * (total(ours, "forward") + total(ours, "backward"))
    return operations / total(ours, "seconds") / 1e9 / float(ours["peak_gflops"])


def report(results: Results) -> None:
    sides = {side: results.select("step", side=side) for side in ["hairpin", *BASELINES]}
    sides = {side: rounds for side, rounds in sides.items() if rounds}
    first = sides["hairpin"][0]
    settings = first["settings"]
    print(
        f"Whole step: {settings['model']} on {settings['env'].partition(':')[0]}, "
        f"{settings['stages.0.tasks']} tasks x {settings['stages.0.group']} attempts x "
        f"{first['turns']:.1f} turns, threads: {first['threads']}, rounds: {len(sides['hairpin'])}"
    )
    print(f"hairpin: {first['kernels']} kernels")
    for record in sides.get("best", [])[:1]:
        print(f"PyTorch: {record['build']}, {record['dtype']}")
        if "peak_gflops" in first:
            share = median(share_of_peak(r, record["layer_weights"]) for r in sides["hairpin"])
            print(f"hairpin's layers reach {share:.1%} of {first['peak_gflops']:,.0f} GFLOP/s")
    requested = (f"{phase['requested']:,} in {name}" for name, phase in first["phases"].items())
    print(f"Tokens requested, with each turn counted alone: {', '.join(requested)}")
    print_table(table(sides))
    shares = [
        f"{side} {name} {phase['share']:.1%}"
        for side, rounds in sides.items()
        for name, phase in rounds[0]["phases"].items()
        if is_scaled(rounds[0], [name])
    ]
    if shares:
        print(f"* Scaled up from a share of the tokens: {', '.join(shares)}")
