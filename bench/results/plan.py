"""What the comparison of methods runs."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Record = dict[str, Any]

# An arm is a recipe, with the learning rates that it gets to try on validation tasks.
ARMS = {
    "sft": ("1e-3", "3e-4"),
    "dagger": ("6e-4", "3e-4"),
    "grpo": ("1e-4", "3e-4"),
    "pivotopd": ("6e-4", "2e-4"),
    "agentq": ("5e-5", "1.5e-4"),
    "pivotopd-correct": ("6e-4", "3e-4"),
    "pivotopd-prevention": ("1e-4", "3e-4"),
    "pivotopd-recovery": ("6e-4", "2e-4"),
    "rft": ("2e-4", "6e-4"),
    "dpo": ("1e-4", "3e-4"),
    "gigpo": ("1e-4", "3e-4"),
    "opsd": ("1e-4", "3e-4"),
    "opd": ("1e-4", "3e-4"),
}
SEEDS = (1, 2, 3)


@dataclass(frozen=True)
class Setup:
    program: Path
    recipes: Path
    runs: Path  # a job is done once its outcomes lie beside its run
    outcomes: Path  # the copies that the repository keeps
    tuning_tasks: int = 120
    test_tasks: int = 300

    def ask(self, *arguments: str | Path) -> Record:
        """Runs a command of hairpin's, whose progress goes to our standard error."""
        answer: Record = json.loads(subprocess.check_output([self.program, *arguments, "--json"]))
        return answer

    def read(self, name: str) -> Record:
        record: Record = json.loads(self.path(name).read_text())
        return record

    def path(self, name: str) -> Path:
        return self.outcomes / f"{name}.json"


def try_name(arm: str, rate: str) -> str:
    return f"try-{arm}-{rate}"


def seed_names(arm: str) -> list[str]:
    return [f"{arm}-{seed}" for seed in SEEDS]


def best_rate(setup: Setup, arm: str) -> str:
    """Of equals, the first."""
    return max(ARMS[arm], key=lambda rate: setup.read(try_name(arm, rate))["success"])
