"""Times hairpin and its peers in turn. docs/testing.md describes the method."""

import argparse
import os
import platform
import re
import sys
import tempfile
import time
from pathlib import Path

from bench.peers import growth, rates, step
from bench.peers.job import BUILD, Job, WorkerError
from bench.peers.results import Results

PARTS = {"rates": rates, "step": step, "growth": growth}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.peers", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    add("--rounds", type=positive, default=5, help="default: 5")
    add("--model", help="default: SmolLM2-135M-Instruct, with random weights for the rates")
    add("--threads", type=positive, help="default: the cores that hairpin would use")
    add("--llama", type=Path, help="the folder of install-llama.sh; without it, PyTorch alone")
    add("--env", default=step.default_env(), help="the step's environment; default: %(default)s")
    add("--tasks", type=positive, default=4, help="in the step; default: 4")
    add("--attempts", type=positive, default=8, help="at each task; default: 8")
    add("--turns", type=positive, default=15, help="in each attempt; default: 15")
    add("--dtype", choices=rates.SETTINGS["PyTorch"], help="of PyTorch's step; default: the faster")
    add("--whole", action="store_true", help="run all of PyTorch's step, and scale nothing")
    add("--out", type=Path, help="the results file; default: a new one in build/bench-peers")
    add("--report", type=Path, metavar="FILE", help="only print the tables of a results file")
    return parser.parse_args()


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"^model name\s*: (.*)", info.read_text(), re.M) if info.exists() else None
    return found[1] if found else platform.machine()


def measure(options: argparse.Namespace, results: Results) -> None:
    results.add("machine", cpu=cpu_name(), kernels=os.environ.get("HAIRPIN_KERNELS"))
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        job = Job(options, results, Path(scratch))
        for index in range(options.rounds):
            for name in ("rates", "step"):
                if name in options.parts:
                    PARTS[name].measure_round(job, index)
        if "growth" in options.parts:
            growth.measure(job)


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
