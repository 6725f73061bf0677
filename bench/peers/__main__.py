"""Times hairpin and its peers in turn. docs/testing.md describes the method."""

import argparse
import os
import platform
import re
import sys
import tempfile
import time
from pathlib import Path

from bench.peers import growth, logs, memory, rates, sides, step
from bench.peers.job import BUILD, DEFAULT_SHAPE, Job, WorkerError
from bench.peers.results import Results
from bench.peers.work import Workload

PARTS = {"rates": rates, "step": step, "logs": logs, "memory": memory, "growth": growth}
CACHE = Path.home() / ".cache" / "hairpin" / "bench"


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.peers", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=["rates", "step"], help="default: %(default)s")
    add("--rounds", type=positive, default=3, help="default: 3")
    add("--model", help="default: SmolLM2-135M-Instruct, with random weights for the rates")
    add("--threads", type=positive, help="default: the cores that hairpin would use")
    add("--keys", nargs="+", default=[], metavar="KEY=VALUE", help="more keys for hairpin")
    add("--dtype", choices=["fp32", "bf16"], help="of PyTorch; default: the faster")
    add("--out", type=Path, help="the results file; default: a new one in build/bench-peers")
    add("--report", type=Path, metavar="FILE", help="only print the tables of a results file")

    add = parser.add_argument_group("rates").add_argument
    add("--shapes", nargs="+", help="config.json files, or names such as qwen3.5-0.8b")
    add(
        "--workloads",
        nargs="+",
        type=Workload.parse,
        default=[*map(Workload.parse, rates.WORKLOADS)],
        help=f"default: {' '.join(rates.WORKLOADS)}",
    )
    add("--peers", nargs="*", choices=sides.PEERS, help="default: those that are installed")
    add("--tries", type=positive, default=3, help="the most in a round; default: 3")
    add("--seconds", type=int, default=30, help="after which no further try starts; default: 30")
    add("--llama", type=Path, help="the folder of install-llama.sh")
    add("--unsloth", type=Path, help="the folder of install-unsloth.sh")
    add("--cache", type=Path, default=CACHE, help="for model files; default: %(default)s")
    add("--prepare", action="store_true", help="only write those files")

    add = parser.add_argument_group("step").add_argument
    add("--env", default=step.default_env(), help="default: %(default)s")
    add("--tasks", type=positive, default=4, help="default: 4")
    add("--attempts", type=positive, default=8, help="at each task; default: 8")
    add("--turns", type=positive, default=15, help="in each attempt; default: 15")

    add = parser.add_argument_group("logs").add_argument
    add("--log", type=Path, help="default: tau-bench's airline logs in $HAIRPIN_DATA")
    add("--lines", type=positive, default=16, help="of the log; default: 16")
    add("--batch", type=positive, help="lines in an update; default: that of sft")

    add = parser.add_argument_group("memory").add_argument
    add(
        "--cases",
        nargs="+",
        type=memory.case,
        default=[*map(memory.case, memory.CASES)],
        metavar="SHAPE:PRECISION:GB",
        help=f"default: {' '.join(memory.CASES)}",
    )
    add("--tokens", type=positive, default=4096, help="default: 4096")

    options = parser.parse_args()
    options.shapes = options.shapes or [options.model or str(DEFAULT_SHAPE)]
    installed = [name for name in sides.PEERS if sides.is_installed(name, options)]
    options.peers = installed if options.peers is None else options.peers
    if missing := [name for name in options.peers if name not in installed]:
        parser.error(f"{missing[0]} needs its folder, from --llama or --unsloth")
    if "logs" in options.parts and not (options.log or logs.tau_bench_folder()):
        parser.error("the part logs needs --log, or a folder tau-bench in $HAIRPIN_DATA")
    return options


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"^model name\s*: (.*)", info.read_text(), re.M) if info.exists() else None
    return found[1] if found else platform.machine()


def measure(options: argparse.Namespace, results: Results) -> None:
    results.add("machine", cpu=cpu_name(), kernels=os.environ.get("HAIRPIN_KERNELS"))
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        job = Job(options, results, Path(scratch))
        for name in ["rates"] if options.prepare else options.parts:
            PARTS[name].measure(job)


def report(results: Results) -> None:
    for machine in results.select("machine"):
        print(machine["cpu"])
    for name, part in PARTS.items():
        if results.select(name):
            print()
            part.report(results)


def main() -> None:
    options = read_arguments()
    if options.report:
        report(Results.read(options.report))
        return
    path = options.out or BUILD / "bench-peers" / time.strftime("%Y%m%d-%H%M%S.jsonl")
    results = Results.create(path)
    print(f"measurements go to {path}", file=sys.stderr)
    try:
        measure(options, results)
    finally:
        report(results)


if __name__ == "__main__":
    try:
        main()
    except (OSError, WorkerError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("interrupted")
