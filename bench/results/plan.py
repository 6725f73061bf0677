"""What the comparison of methods runs."""

import json
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Record = dict[str, Any]

# A method's recipe, with the learning rates that it gets to try on validation tasks.
RATES = {
    "sft": ("1e-3", "3e-4"),
    "dagger": ("6e-4", "3e-4"),
    "grpo": ("1e-4", "3e-4"),
    "pivotopd": ("6e-4", "2e-4"),
    "agentq": ("5e-5", "1.5e-4"),
    "pivotq": ("1.5e-4", "5e-4"),
    "rft": ("2e-4", "6e-4"),
    "dpo": ("1e-4", "3e-4"),
    "gigpo": ("1e-4", "3e-4"),
    "opsd": ("1e-4", "3e-4"),
    "opd": ("1e-4", "3e-4"),
}
# A variant keeps the rate of the method that its name starts with.
VARIANTS = (
    "pivotopd-prevention",
    "pivotopd-recovery",
    "pivotopd-wrong",
    "pivotq-wrong",
    "pivotq-trusting",
    "pivotq-trusting-wrong",
)
ARMS = (*RATES, *VARIANTS)
SEEDS = (1, 2, 3)
RECOVERING = "pivotopd"  # whose recovery rate is measured
SEARCHING = "agentq"  # which also plays by search


@dataclass(frozen=True)
class Setup:
    program: Path
    recipes: Path
    runs: Path  # a job is done once its outcomes lie beside its run
    outcomes: Path  # the copies that the repository keeps
    tuning_tasks: int = 120
    test_tasks: int = 300
    probe_tasks: int = 100

    def ask(self, *arguments: str | Path) -> Record:
        """Runs a command of hairpin's, whose progress goes to our standard error."""
        answer: Record = json.loads(subprocess.check_output([self.program, *arguments, "--json"]))
        return answer

    def read(self, name: str) -> Record:
        record: Record = json.loads(self.path(name).read_text())
        return record

    def path(self, name: str) -> Path:
        return self.outcomes / f"{name}.json"

    def has(self, names: Iterable[str]) -> bool:
        return all(self.path(name).exists() for name in names)


def try_name(arm: str, rate: str) -> str:
    return f"try-{arm}-{rate}"


def seed_names(arm: str, prefix: str = "") -> list[str]:
    return [f"{prefix}{arm}-{seed}" for seed in SEEDS]


def method_of(arm: str) -> str:
    return arm.partition("-")[0]


def best_rate(setup: Setup, arm: str) -> str:
    """Of equals, the first."""
    method = method_of(arm)
    return max(RATES[method], key=lambda rate: setup.read(try_name(method, rate))["success"])


def run_name(setup: Setup, arm: str, seed: int) -> str:
    """A method's first seed is the try that won."""
    tried = arm in RATES and seed == SEEDS[0]
    return try_name(arm, best_rate(setup, arm)) if tried else f"{arm}-{seed}"
