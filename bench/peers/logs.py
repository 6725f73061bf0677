"""The part `logs`: hairpin takes sft's steps on lines of a log, and PyTorch then replays them."""

import ast
import json
import os
import tarfile
from collections.abc import Callable
from pathlib import Path

from bench.peers import sides
from bench.peers.job import DEFAULT_MODEL, Job, note, run_module, run_program
from bench.peers.results import Record, Results, print_table, ratios, with_spread


def tau_bench_folder() -> Path | None:
    data = os.environ.get("HAIRPIN_DATA")
    return Path(data, "tau-bench") if data and Path(data, "tau-bench").is_dir() else None


def airline_tools(archive: Path) -> list[Record]:
    """The logs lack them. In tau-bench's source, each is the literal that a get_info returns."""
    tools = []
    with tarfile.open(archive) as files:
        for member in files:
            if Path(member.name).match("airline/tools/*.py") and (f := files.extractfile(member)):
                for node in ast.walk(ast.parse(f.read())):
                    match node:
                        case ast.FunctionDef(
                            name="get_info", body=[ast.Return(ast.Dict() as info)]
                        ):
                            tools.append(ast.literal_eval(info))
    return sorted(tools, key=lambda tool: tool["function"]["name"])


def data_keys(job: Job) -> list[str]:
    if job.options.log:
        return [f"stages.0.data={job.options.log}"]
    folder, tools = tau_bench_folder(), job.scratch / "tools.json"
    assert folder
    tools.write_text(json.dumps(airline_tools(folder / "source.tar.xz")))
    return [f"stages.0.data={folder / 'gpt-4o-airline.json.xz'}", f"stages.0.tools={tools}"]


def measure(job: Job) -> None:
    options = job.options
    model = options.model or DEFAULT_MODEL
    keys = [f"model={model}", f"threads={options.threads or 0}", *data_keys(job), *options.keys]
    keys += [f"stages.0.tasks={options.batch}"] if options.batch else []
    for index in range(options.rounds):
        note(f"round {index + 1}: hairpin's sft")
        ours = run_program("logs", job.scratch, options.lines, *keys)
        job.results.add("logs", round=index, side="hairpin", model=model, n=options.lines, **ours)
        threads = ours["threads"]
        dtype = sides.training_dtype(job, threads)
        note(f"round {index + 1}: PyTorch's sft")
        request = {"folder": job.scratch, "dtype": dtype, "threads": threads}
        theirs = run_module("torch_logs", request, sides.REUSE_MEMORY)
        job.results.add("logs", round=index, side="PyTorch", **theirs)


def totals(rounds: list[Record], key: str) -> list[float]:
    return [sum(step[key] for step in record["steps"]) for record in rounds]


def report(results: Results) -> None:
    ours, theirs = (results.select("logs", side=side) for side in ("hairpin", "PyTorch"))
    columns = {"hairpin": ours} | ({"PyTorch": theirs} if theirs else {})
    first = ours[0]
    print(
        f"sft: {first['model']} on {first['n']} lines, updates: {len(first['steps'])}, "
        f"threads: {first['threads']}, rounds: {len(ours)}"
    )
    print(f"hairpin: {first['kernels']} kernels")
    for record in theirs[:1]:
        print(f"PyTorch: {record['build']}, {record['dtype']}")

    def gains(rounds: list[Record]) -> list[float]:
        return ratios(totals(rounds, "seconds"), totals(ours, "seconds"))

    cells: dict[str, Callable[[list[Record]], str]] = {
        "seconds": lambda rs: with_spread(totals(rs, "seconds"), 1),
        "peak memory, GB": lambda rs: with_spread([r["peak_bytes"] / 1e9 for r in rs], 2),
        "tokens backward": lambda rs: f"{totals(rs, 'backward')[0]:,}",
        "hairpin's gain": lambda rs: with_spread(gains(rs), 2),
        "first loss": lambda rs: f"{rs[0]['steps'][0]['loss']:.4f}",
        "first gradient norm": lambda rs: f"{rs[0]['steps'][0]['grad_norm']:.4f}",
    }
    rows = [[name, *map(cell, columns.values())] for name, cell in cells.items()]
    print_table([["median (range)", *columns], *rows])
