"""What the comparison of methods runs."""

import json
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Record = dict[str, Any]

# Each is a recipe in recipes/comparison, with what the tables call it.
ARMS = {
    "pivotq": "Default stages, the expert as teacher",
    "pivotq-wrong": "Default stages, a teacher that errs",
    "pivotq-local": "Default stages, a small model as teacher",
    "agentq-long": "Default stages, no teacher",
    "pivotopd": "A bare `pivotopd`",
    "sft-few": "`sft`, at 300 calls",
    "sft": "`sft`, at equal tokens",
    "agentq": "`agentq`",
    "grpo": "`grpo`",
    "rft": "`rft`",
    "dpo": "`dpo`",
}
SEEDS = (1, 2, 3)
TAUGHT_LOCALLY = "pivotq-local"
RECOVERING = "pivotopd"  # whose recovery rate is measured
SEARCHING = "agentq"  # which also plays by search


@dataclass(frozen=True)
class Setup:
    program: Path
    recipes: Path
    runs: Path  # a job is done once its outcomes lie beside its run
    outcomes: Path  # the copies that the repository keeps
    test_tasks: int = 200
    probe_tasks: int = 60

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

    def list_kept(self, arm: str, prefix: str = "") -> list[str]:
        """The arm's seeds that have run."""
        return [name for name in seed_names(arm, prefix) if self.has([name])]


def seed_names(arm: str, prefix: str = "") -> list[str]:
    return [f"{prefix}{arm}-{seed}" for seed in SEEDS]
