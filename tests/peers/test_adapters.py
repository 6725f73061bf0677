"""Adapters that PEFT saved: hairpin computes what PEFT does, and trains on from there."""

import json
import math
import shutil

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from programs import FIXTURES, hairpin, peer_log_probs, results, run
from transformers import AutoModelForCausalLM, AutoTokenizer

BASE = FIXTURES / "qwen3"
N_TOKENS = len(AutoTokenizer.from_pretrained(BASE))
LINE = {"messages": [{"role": "user", "content": "You see a mug 1 and a shelf 12. Put it there."}]}
TOLERANCE = 1e-3

CONFIGS = {
    "default": {},
    "all-linear-rslora": {
        "r": 5,
        "lora_alpha": 3,
        "target_modules": "all-linear",
        "use_rslora": True,
    },
    "one-layer": {"r": 2, "target_modules": ["o_proj", "up_proj"], "layers_to_transform": [1]},
    "pattern": {"target_modules": r".*mlp\.(up|down)_proj", "exclude_modules": ["0.mlp.up_proj"]},
    "ranks-and-alphas": {
        "r": 4,
        "rank_pattern": {"layers.1.self_attn.q_proj": 8, "v_proj": 2},
        "alpha_pattern": {r"1\.self_attn\.[qv]_proj": 32},
    },
    "ranks-rslora": {"r": 4, "rank_pattern": {"v_proj": 9}, "use_rslora": True},
}


def base():
    return AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32)


def save(folder, **config):
    torch.manual_seed(0)
    model = get_peft_model(base(), LoraConfig(init_lora_weights=False, **config)).eval()
    model.save_pretrained(folder)
    return model


def score(*arguments):
    return run("hairpin", "score", *arguments, "kernels=portable", lines=[LINE])


def assert_scores_as(model, *arguments):
    [result] = results(score(*arguments))
    expected = peer_log_probs(model, result["tokens"], N_TOKENS)
    torch.testing.assert_close(torch.tensor(result["logprobs"]), expected, atol=TOLERANCE, rtol=0)
    moved = expected - peer_log_probs(base(), result["tokens"], N_TOKENS)
    assert moved.abs().mean() > 10 * TOLERANCE


@pytest.mark.parametrize("name", CONFIGS)
def test_scores_as_peft(name, tmp_path):
    assert_scores_as(save(tmp_path, **CONFIGS[name]), BASE, f"adapter={tmp_path}")


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"use_dora": True}, "use_dora"),
        ({"modules_to_save": ["norm"]}, "modules_to_save"),
        ({"target_modules": ["q_proj", "embed_tokens"]}, "embed_tokens"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_more_than_lora_is_refused(config, named, tmp_path):
    save(tmp_path, **config)
    process = score(BASE, f"adapter={tmp_path}")
    assert process.returncode == 1
    assert named in process.stderr


def test_a_head_of_its_own_beside_a_tied_flag(tmp_path):
    model = base()
    model.lm_head.weight = torch.nn.Parameter(1.5 * model.lm_head.weight.detach())
    model.config.tie_word_embeddings = False
    model.save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(BASE).save_pretrained(tmp_path)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"tie_word_embeddings": True}))
    assert_scores_as(AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32), tmp_path)


def test_a_run_starts_from_it_and_outlives_it(tmp_path):
    adapter, folder, recipe = tmp_path / "adapter", tmp_path / "run", tmp_path / "recipe.yaml"
    model = save(adapter, **CONFIGS["all-linear-rslora"])
    stage = {"method": "sft", "episodes": 2, "steps": 2, "lr": 0.01}
    settings = {"adapter": str(adapter), "env": "household", "eval_tasks": 0, "stages": [stage]}
    recipe.write_text(json.dumps(settings))
    hairpin("train", recipe, "threads=1", "--out", folder)
    shutil.rmtree(adapter)
    hairpin("resume", folder)
    assert_scores_as(model, f"{folder}@start")

    out = tmp_path / "out"
    hairpin("export", folder, "--format", "peft", "--out", out)
    assert json.loads((out / "adapter_config.json").read_text())["lora_alpha"] == pytest.approx(
        3 * math.sqrt(5)
    )
    exported = PeftModel.from_pretrained(base(), out)
    assert_scores_as(exported, folder)
    assert_scores_as(exported, BASE, f"adapter={out}")
