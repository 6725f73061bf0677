"""TensorBoard reads a run's events, also while the run is killed and resumed under it."""

import json
import subprocess

import pytest
from programs import BUILD, FIXTURES, hairpin
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

RECIPE = f"""
model: {FIXTURES / "llama"}
env: household:easy
max_turns: 2
threads: 1
eval_tasks: 2
validation_tasks: 2
checkpoint_seconds: 1000
stages:
  - {{method: sft, episodes: 2, steps: 2, validations: 0}}
  - {{method: sft, episodes: 140, steps: 140, validations: 1}}
"""


def series(board, tag):
    return [(event.step, event.value) for event in board.Scalars(tag)]


def test_a_killed_run_has_each_step_once(tmp_path):
    run = tmp_path / "run"
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    command = [BUILD / "hairpin", "train", tmp_path / "recipe.yaml", "--out", run]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "step 3/140" in line)
        process.kill()
    watching = EventAccumulator(str(run)).Reload()
    assert hairpin("show", run)["stages"][1]["history"] == []
    assert len(series(watching, "train/loss")) >= 5

    summary = hairpin("resume", run)
    history = [step for stage in summary["stages"] for step in stage["history"]]
    losses = [step["metrics"]["loss"] for step in history]
    for board in watching.Reload(), EventAccumulator(str(run)).Reload():
        steps, values = zip(*series(board, "train/loss"), strict=True)
        assert steps == tuple(range(1, 143))
        assert values == pytest.approx(losses, rel=1e-6)
        assert series(board, "evaluation/tasks") == [(0, 2), (2, 2), (142, 2)]
        # Both sets of weights lose every task, and so close a call takes eight times the tasks.
        assert series(board, "validation/tasks") == [(142, 16)]

    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    trained = [line for line in lines if line["kind"] == "train"]
    assert [line["loss"] for line in trained] == pytest.approx(losses, rel=1e-12)
    assert lines[-1]["run_tokens"] == sum(step["forward_tokens"] for step in history)
