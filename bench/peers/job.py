"""Runs each side in a process of its own, and reads that process's peak memory.

A child starts with its parent's peak, so the driver's modules import nothing large.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from bench.peers.results import Record, Results

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HAIRPIN_BUILD", ROOT / "build")).resolve()
SHAPES = ROOT / "bench" / "shapes"
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_SHAPE = SHAPES / "smollm2-135m.json"


@dataclass(frozen=True)
class Job:
    options: argparse.Namespace
    results: Results
    scratch: Path


class WorkerError(Exception):
    pass


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def run(command: Sequence[object]) -> Record:
    """The JSON object that the command prints last, with `peak_bytes` added."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise WorkerError(f"{shlex.join(words)} ended with status {process.returncode}")
    record: Record = json.loads(output.splitlines()[-1])
    return record | {"peak_bytes": usage.ru_maxrss * 1024}


def run_program(name: str, *arguments: object) -> Record:
    """Runs bench/NAME.c."""
    return run([BUILD / "bench" / f"bench_{name}", *arguments])


class Worker:
    """An interpreter that starts at the first call and then stays, so that a peer's libraries and
    model are loaded only once. It sleeps between calls."""

    def __init__(self, variables: Mapping[str, str], python: Path | str = sys.executable):
        self.command = [str(python), "-m", "bench.peers.worker"]
        self.environment = {**os.environ, **variables}
        self.process: subprocess.Popen[str] | None = None

    def call(self, function: str, /, **arguments: object) -> Any:
        """`function` is MODULE.NAME, of a module in this folder."""
        pipe = subprocess.PIPE
        self.process = self.process or subprocess.Popen(
            self.command, stdin=pipe, stdout=pipe, env=self.environment, text=True
        )
        assert self.process.stdin and self.process.stdout
        print(json.dumps([function, arguments], default=str), file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            raise WorkerError(f"{function} ended with status {self.process.wait()}")
        return json.loads(answer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.process:
            with self.process:
                self.process.terminate()


def run_module(name: str, request: Record, variables: Mapping[str, str] | None = None) -> Record:
    """Calls `measure(**request)` of a module in a new interpreter, and adds `peak_bytes`."""
    with Worker(variables or {}) as worker:
        record: Record = worker.call(f"{name}.measure", **request)
        return record | {"peak_bytes": worker.call("worker.peak_bytes")}
