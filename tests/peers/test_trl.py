"""TRL trains on the exported conversations and pairs as they are."""

import json
import math
import shlex

import pytest
from datasets import load_dataset
from programs import FIXTURES, ROOT, hairpin
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

MODEL = str(FIXTURES / "qwen2")

RECIPE = """
env: household:easy
threads: 1
eval_tasks: 0
search: {rollouts: 6, critic: expert}
stages:
  - {method: sft, episodes: 4}
  - {method: agentq, steps: 1, tasks: 2}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    recipe = folder / "recipe.yaml"
    recipe.write_text(RECIPE)
    hairpin("train", recipe, f"model={MODEL}", "--out", folder / "run")
    return folder / "run"


def trainer_for(model, out, trainer_class, config_class):
    folder = out.parent
    data = load_dataset("json", data_files=str(out), split="train", cache_dir=folder / "cache")
    config = config_class(folder / "trl", max_steps=1, max_length=None, use_cpu=True, bf16=False)
    trainer = trainer_class(str(model), train_dataset=data, args=config)
    assert len(trainer.train_dataset) == len(out.read_text().splitlines())
    return trainer


def export(run, folder, name):
    hairpin("export", run, "--format", name, "--out", folder / name)
    return folder / name


def first_loss(run, folder, name, trainer_class, config_class):
    trainer = trainer_for(MODEL, export(run, folder, name), trainer_class, config_class)
    return trainer.train().training_loss


def test_sft_trainer(run, tmp_path):
    assert 0 < first_loss(run, tmp_path, "sft", SFTTrainer, SFTConfig) < math.inf


def test_dpo_trainer(run, tmp_path):
    loss = first_loss(run, tmp_path, "dpo", DPOTrainer, DPOConfig)
    assert loss == pytest.approx(math.log(2), abs=1e-4)


CHAT_RECIPE = """
replay: true
threads: 1
eval_tasks: 0
max_reply_tokens: 4
judge: self
rubric_text: Help.
pass_score: 1
search: {rollouts: 6, critic: none, graded: true}
stages:
  - {method: sft, episodes: 1}
  - {method: agentq, steps: 1, tasks: 1, theta: 0}
"""


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    """A folder with a tool-calling run, and its model, whose template shows tools."""
    folder = tmp_path_factory.mktemp("chat")
    (folder / "recipe.yaml").write_text(CHAT_RECIPE)
    env = "env=exec:sh " + shlex.quote(str(ROOT / "tests" / "cli" / "refunds.sh"))
    hairpin("train", folder / "recipe.yaml", f"model={MODEL}", env, "--out", folder / "run")
    export(folder / "run", folder, "hf")
    return folder


def test_sft_trainer_sees_tools(chat, tmp_path):
    out = export(chat / "run", tmp_path, "sft")
    trainer = trainer_for(chat / "hf", out, SFTTrainer, SFTConfig)
    text = trainer.processing_class.decode(trainer.train_dataset[0]["input_ids"])
    assert '{"type": "function", "function": {"name": "refund"' in text
    assert '<tool_call>\n{"name": "lookup", "arguments": {"order": 7}}\n</tool_call>' in text
    assert "<tool_response>\npaid 19.99\n</tool_response>" in text


def test_dpo_trainer_sees_tools(chat, tmp_path):
    log, fixes = export(chat / "run", tmp_path, "sft"), tmp_path / "fixes"
    keys = ["rubric_text=Help.", "pass_score=1", "max_reply_tokens=4", "threads=1"]
    hairpin("blame", log, "--teacher", "self", "--policy", MODEL, "--pairs", fixes, *keys)
    assert json.loads(fixes.read_text())["rejected"][0]["tool_calls"]
    for out in (fixes, export(chat / "run", tmp_path, "dpo")):
        trainer = trainer_for(chat / "hf", out, DPOTrainer, DPOConfig)
        assert "<tools>" in trainer.processing_class.decode(trainer.train_dataset[0]["prompt_ids"])
        assert trainer.train().training_loss == pytest.approx(math.log(2), abs=1e-4)
