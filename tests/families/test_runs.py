"""Whole runs on a shape with each kind of block: every method, and resuming."""

import signal
import subprocess

import pytest
import torch
from programs import BUILD, hairpin
from safetensors.torch import load_file

from tools.fixtures import families

RECIPE = """
env: household:easy
teacher: expert
threads: 1
max_turns: 3
eval_tasks: 0
validations: 0
checkpoint_seconds: 0
search: {critic: expert, rollouts: 4, proposals: 2}
stages:
  - {method: sft, episodes: 4, steps: 2, lr: 0.003}
"""
METHODS = ["dagger", "pivotopd", "agentq", "pivotq", "grpo"]


@pytest.fixture(params=["gemma4", "qwen3_5_moe-multimodal", "lfm2", "nemotron_h-experts"])
def model(request, tmp_path):
    return families.save_checkpoint(request.param, tmp_path / "model")


def weights(run, stage):
    return load_file(run / "checkpoints" / f"stage-{stage}" / "weights.safetensors")


def test_a_killed_run_resumes_to_the_same_bits(model, tmp_path):
    stages = (f"  - {{method: {method}, steps: 1, tasks: 2}}\n" for method in METHODS)
    (tmp_path / "recipe.yaml").write_text(RECIPE + "".join(stages))
    arguments = ["train", tmp_path / "recipe.yaml", f"model={model}", "train=full"]
    hairpin(*arguments, "--out", tmp_path / "whole")
    command = [BUILD / "hairpin", *arguments, "threads=2", "--out", tmp_path / "broken"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "step 2/2" in line)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    hairpin("resume", tmp_path / "broken")
    whole, broken = (weights(tmp_path / run, len(METHODS)) for run in ("whole", "broken"))
    torch.testing.assert_close(broken, whole, atol=0, rtol=0)
    after_sft = weights(tmp_path / "whole", 0)
    assert not all(torch.equal(whole[key], after_sft[key]) for key in whole)
