"""Whole runs on a shape of each family, with LoRA and in full: every method, resuming and ranks."""

import json
import re
import shutil
import signal
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from programs import BUILD, ROOT, hairpin
from safetensors.torch import load_file

from tools.fixtures import families

SHAPES = [
    "gemma3",
    "gemma4",
    "lfm2",
    "mistral-sliding",
    "mixtral",
    "nemotron_h-experts",
    "qwen3_5",
    "qwen3_5_moe-multimodal",
    "qwen3_moe",
    "smollm3",
]
SETTINGS = {
    "env": f"exec:{sys.executable} -I -S {Path(__file__).with_name('doors.py')}",
    "threads": 1,
    "live_episodes": 4,
    "eval_tasks": 0,
    "validations": 0,
    "checkpoint_seconds": 0,
    # A random model is sure of one door, so at a usual temperature it would never try the other.
    "temperature": 100,
    "eval_temperature": 100,
    "search": {"critic": "expert", "rollouts": 4, "proposals": 2},
}
# opd is apart, because its teacher must be a model.
METHODS = ["form", "dagger", "grpo", "gigpo", "opsd", "pivotopd", "rft", "dpo", "agentq", "pivotq"]
STAGES = [
    {"method": "sft", "episodes": 4, "steps": 2},
    *({"method": method, "steps": 1, "tasks": 4} for method in METHODS),
]
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader"]
MPIRUN += ["--mca", "pml", "ob1", "--mca", "mpi_yield_when_idle", "1"]


@pytest.fixture(scope="module", params=SHAPES)
def model(request, tmp_path_factory):
    return families.save_checkpoint(request.param, tmp_path_factory.mktemp("model"))


@pytest.fixture(params=["lora", "full"])
def train(request, model, tmp_path):
    """Gives the arguments that train the model in some stages."""

    def arguments(*stages, **keys):
        recipe = SETTINGS | {"model": str(model), "train": request.param, "stages": stages} | keys
        (tmp_path / "recipe.yaml").write_text(json.dumps(recipe))
        return ["train", tmp_path / "recipe.yaml"]

    return arguments


def weights(run, stage):
    return load_file(run / "checkpoints" / f"stage-{stage}" / "weights.safetensors")


def assert_each_stage_learns(run, stages):
    trained = [weights(run, i) for i in range(len(stages))]
    for stage, (before, after) in zip(stages[1:], pairwise(trained), strict=True):
        assert not all(torch.equal(before[key], after[key]) for key in before), stage


def test_no_method_is_left_out():
    table = (ROOT / "src/learn/methods/table.c").read_text()
    assert set(re.findall(r"^ +ROW\((\w+)\)", table, re.M)) == {"sft", "opd", *METHODS}


def test_methods_learn_and_a_killed_run_resumes_to_the_same_bits(train, tmp_path):
    arguments = train(*STAGES)
    hairpin(*arguments, "--out", tmp_path / "whole")
    assert_each_stage_learns(tmp_path / "whole", STAGES)
    command = [BUILD / "hairpin", *arguments, "threads=2", "--out", tmp_path / "broken"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "step 2/2" in line)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    hairpin("resume", tmp_path / "broken")
    whole, broken = (weights(tmp_path / run, len(METHODS)) for run in ("whole", "broken"))
    torch.testing.assert_close(broken, whole, atol=0, rtol=0)


def test_opd_learns_from_the_base(train, model, tmp_path):
    stages = [STAGES[0] | {"demonstrator": "expert"}, {"method": "opd", "steps": 1, "tasks": 2}]
    hairpin(*train(*stages, teacher=str(model)), "--out", tmp_path / "run")
    assert_each_stage_learns(tmp_path / "run", stages)


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI: make optional")
def test_two_ranks_train_as_one(train, tmp_path):
    """Ranks add the same terms in another order, which the portable kernels do in fp32. A task that
    was lost or counted twice would change the update by a tenth or more.

    The first stage's rate is so low that it only stores the starting weights. A huge epsilon makes
    AdamW plain descent, where it would otherwise blow up the rounding of a gradient near 0.
    """
    descent = {"epsilon": 1, "lr": 0.1, "warmup": 0, "decay": 0}
    start = {"method": "sft", "episodes": 2, "steps": 1, "lr": 1e-30}
    sft = {"method": "sft", "episodes": 6, "steps": 2} | descent
    grpo = {"method": "grpo", "tasks": 3, "steps": 1} | descent
    arguments = train(start, sft, grpo, kernels="portable")
    hairpin(*arguments, "--out", tmp_path / "one")
    job = [*MPIRUN, "-n", "2", BUILD / "hairpin", *arguments, "--out", tmp_path / "two"]
    process = subprocess.run(job, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0 and "2 ranks" in process.stderr, process.stderr
    first = weights(tmp_path / "one", 0)
    one, two = (weights(tmp_path / run, 2) for run in ("one", "two"))
    assert one.keys() == two.keys()
    assert sum(not torch.equal(one[key], first[key]) for key in one) > 0.7 * len(one)
    for key in one:
        # Each of the three steps also rounds the weights themselves.
        allowed = 1e-4 * (one[key] - first[key]).norm() + 3 * 2**-24 * one[key].norm()
        assert (two[key] - one[key]).norm() <= allowed, key
