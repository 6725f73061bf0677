"""The part `memory`: hairpin's peak at a LoRA step on one long episode, with quantised weights."""

from bench.peers.job import Job, WorkerError, note, run_program
from bench.peers.results import Results, print_table
from bench.peers.shapes import find_config

CASES = ["smollm2-1.7b:int8:4", "qwen3-8b:int4:10"]


def case(text: str) -> tuple[str, str, float]:
    """Written as SHAPE:PRECISION:BUDGET, with the budget in GB."""
    shape, precision, budget = text.rsplit(":", 2)
    return shape, precision, float(budget)


def measure(job: Job) -> None:
    """Once each, since the peak follows from the memory plan."""
    tokens = job.options.tokens
    for shape, precision, budget in job.options.cases:
        if not (config := find_config(shape)):
            raise WorkerError(f"there is no shape {shape}")
        note(f"memory: {shape} in {precision}")
        record = run_program("long_episode", config, tokens, round(budget * 1e9), precision)
        job.results.add(
            "memory", shape=shape, precision=precision, tokens=tokens, budget=budget, **record
        )


def report(results: Results) -> None:
    rows = [["A LoRA step", "tokens", "budget, GB", "peak, GB", "seconds"]]
    for record in results.select("memory"):
        rows.append(
            [
                f"{record['shape']} in {record['precision']}",
                f"{record['tokens']:,}",
                f"{record['budget']:g}",
                f"{record['peak_bytes'] / 1e9:.2f}",
                f"{record['seconds']:.0f}",
            ]
        )
    print_table(rows)
