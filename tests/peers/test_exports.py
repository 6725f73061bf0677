"""What hairpin trains and exports is the same model in transformers and peft."""

import pytest
import torch
import yaml
from huggingface_hub import ModelCard
from peft import PeftModel
from programs import FIXTURES, hairpin, peer_log_probs, results, run_score
from transformers import AutoModelForCausalLM, AutoTokenizer

# The portable kernels compute in fp32, as the peers do here, so only the order of sums differs.
TOLERANCE = 1e-3

MESSAGES = [
    {"role": "system", "content": "You live in a small café."},
    {"role": "user", "content": "You see a mug 1 and a shelf 12.\nYour task is to: put it there."},
    {"role": "assistant", "content": "take mug 1 from desk 1"},
    {"role": "user", "content": "Nothing happens."},
    {"role": "assistant", "content": "go to shelf 12"},
]

RECIPE = """
env: household
teacher: expert
seed: 1
threads: 1
eval_tasks: 1
stages:
  - {method: sft, episodes: 3, steps: 3, lr: 0.01}
"""


def hairpin_score(model):
    [result] = results(run_score(model, [MESSAGES], HAIRPIN_KERNELS="portable"))
    return result["tokens"], torch.tensor(result["logprobs"])


def load(folder):
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report
    return model


def assert_scores_alike(model, tokenizer_folder, ours):
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_folder)
    ids = tokenizer.apply_chat_template(MESSAGES)["input_ids"]
    our_ids, our_logp = hairpin_score(ours)
    assert our_ids == ids
    logp = peer_log_probs(model, ids, len(tokenizer))
    torch.testing.assert_close(our_logp, logp, atol=TOLERANCE, rtol=0)


class Run:
    def __init__(self, folder, architecture, mode):
        self.base = FIXTURES / architecture
        self.folder = folder / "run"
        recipe = folder / "recipe.yaml"
        recipe.write_text(RECIPE)
        hairpin("train", recipe, f"model={self.base}", f"train={mode}", "--out", self.folder)

    def export(self, out, *flags):
        hairpin("export", self.folder, "--out", out, *flags)
        return out


@pytest.fixture(scope="module", params=["llama", "qwen2", "qwen3"])
def architecture(request):
    return request.param


@pytest.fixture(scope="module", params=["lora", "full"])
def run(request, architecture, tmp_path_factory):
    trained = Run(tmp_path_factory.mktemp("run"), architecture, request.param)
    # An export that lost the training would otherwise pass.
    moved = hairpin_score(trained.folder)[1] - hairpin_score(trained.base)[1]
    assert moved.abs().mean() > 100 * TOLERANCE
    return trained


def test_fp32_export_is_the_trained_model(run, tmp_path):
    out = run.export(tmp_path / "fp32", "--format", "hf", "--dtype", "fp32")
    assert_scores_alike(load(out), out, run.folder)


def test_bf16_export_is_rounded_once(run, tmp_path):
    exact = load(run.export(tmp_path / "fp32", "--format", "hf", "--dtype", "fp32"))
    out = run.export(tmp_path / "bf16", "--format", "hf")
    rounded = load(out)
    expected = {key: weight.bfloat16().float() for key, weight in exact.state_dict().items()}
    torch.testing.assert_close(rounded.state_dict(), expected, atol=0, rtol=0)
    assert_scores_alike(rounded, out, out)


@pytest.mark.parametrize("run", ["lora"], indirect=True)
@pytest.mark.filterwarnings("error:.*missing adapter keys")
def test_peft_loads_the_adapter(run, tmp_path):
    out = run.export(tmp_path / "adapter", "--format", "peft")
    assert_scores_alike(PeftModel.from_pretrained(load(run.base), out), run.base, run.folder)


@pytest.mark.parametrize("run", ["lora"], indirect=True)
@pytest.mark.parametrize(("form", "library"), [("peft", "peft"), ("hf", "transformers")])
def test_the_hub_library_reads_the_card(run, tmp_path, form, library):
    card = ModelCard.load(run.export(tmp_path / form, "--format", form) / "README.md")
    [result] = card.data.eval_results
    assert card.data.library_name == library
    assert (result.dataset_name, result.dataset_split) == ("household", "test")
    assert result.metric_value == hairpin("show", run.folder)["stages"][0]["evaluation"]["success"]
    recipe = yaml.safe_load(card.text.split("```yaml\n")[1].removesuffix("```\n"))
    assert recipe["stages"][0]["lr"] == 0.01
    assert str(FIXTURES) not in card.content
    assert str(run.folder) not in card.content
