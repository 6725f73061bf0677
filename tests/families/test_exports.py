"""What hairpin trains is the same model in transformers, PEFT and llama.cpp, on every shape."""

import json
import random
import shutil

import pytest
import torch
from peft import PeftModel
from programs import FIXTURES, hairpin, peer_log_probs, results, run, run_score
from safetensors.torch import load_file
from servers import llama_server, post
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM

from tools.fixtures import families
from tools.fixtures.checkpoints import N_TOKENS, household_text

MESSAGES = [
    {"role": "user", "content": "You see a mug 1, a pen 3 and a shelf 12. Put the mug there. " * 2},
    {"role": "assistant", "content": "take mug 1 from desk 1"},
]
RECIPE = """
env: household
teacher: expert
threads: 1
max_turns: 3
eval_tasks: 0
validations: 0
stages:
  - {method: sft, episodes: 2, steps: 2, lr: 0.01}
"""
PORTABLE = {"HAIRPIN_KERNELS": "portable"}
# What llama.cpp lacks of these shapes.
REFUSED = {
    "gemma3-multimodal": "query_pre_attn_scalar",
    "lfm2-odd": "conv_bias",
    "qwen2-sliding": "a sliding window",
    "qwen3_5-multimodal": "linear_value_head_dim",
    "qwen3_5_moe-multimodal": "layer_types",
    "qwen3_moe-odd": "a layer without experts",
    "smollm3-odd": "no_rope_layers",
}


def score(model, *keys):
    process = run("hairpin", "score", model, *keys, lines=[{"messages": MESSAGES}], **PORTABLE)
    [result] = results(process)
    return result["tokens"], torch.tensor(result["logprobs"])


class Trained:
    def __init__(self, base, mode, folder):
        self.base, self.mode, self.folder, self.run = base, mode, folder, folder / "run"
        (folder / "recipe.yaml").write_text(RECIPE)
        keys = [f"model={base}", f"train={mode}", "kernels=portable"]
        hairpin("train", folder / "recipe.yaml", *keys, "--out", self.run)
        self.ids, self.logp = score(self.run)
        [before] = results(run_score(base, [MESSAGES], **PORTABLE))
        assert (self.logp - torch.tensor(before["logprobs"])).abs().mean() > 0.05

    def export(self, kind, *flags):
        hairpin("export", self.run, "--format", kind, *flags, "--out", self.folder / kind)
        return self.folder / kind

    def assert_same(self, model):
        theirs = peer_log_probs(model, self.ids, N_TOKENS)
        torch.testing.assert_close(self.logp, theirs, atol=1e-3, rtol=0)


@pytest.fixture(scope="session", params=["lora", "full"])
def trained(request, base, tmp_path_factory):
    return Trained(base, request.param, tmp_path_factory.mktemp("trained"))


def test_transformers(trained):
    (trained.base / "preprocessor_config.json").write_text("{}")
    out = trained.export("hf", "--dtype", "fp32")
    assert (out / "preprocessor_config.json").exists()
    model, report = families.load(trained.base.name, out, torch.float32, output_loading_info=True)
    assert not any(report.values()), report
    trained.assert_same(model)
    before, after = (load_file(folder / "model.safetensors") for folder in (trained.base, out))
    assert {key: value.shape for key, value in after.items()} == {
        key: value.shape for key, value in before.items()
    }
    for key, value in before.items():
        assert families.is_in_decoder(key) or torch.equal(after[key], value.float()), key


def test_peft(trained):
    if trained.mode == "full":
        assert run("hairpin", "export", trained.run, "--format", "peft").returncode != 0
        return
    out = trained.export("peft")
    base = families.load(trained.base.name, trained.base, torch.float32)
    model = PeftModel.from_pretrained(base, out)
    trained.assert_same(model)
    # And back again, as PEFT saves it.
    model.save_pretrained(trained.folder / "saved")
    _, logp = score(trained.base, f"adapter={trained.folder / 'saved'}")
    assert torch.equal(logp, trained.logp)


def served_log_prob(url, prompt, token):
    """The log-prob that it reports is from before the bias."""
    options = {"logit_bias": [[token, 1000]], "n_predict": 1, "temperature": 0, "n_probs": 1}
    reply = post(f"{url}/completion", prompt=prompt, cache_prompt=False, **options)
    return reply["completion_probabilities"][0]["logprob"]


def as_published(layout):
    """A tokenizer that was converted from SentencePiece has every split of a token as a merge."""
    tokenizer = json.loads((FIXTURES / "text" / f"{layout}.json").read_text())
    bpe = tokenizer["model"]
    if bpe["byte_fallback"]:
        splits = ((t[:i], t[i:]) for t in map("".join, bpe["merges"]) for i in range(1, len(t)))
        bpe["merges"] = [pair for pair in dict.fromkeys(splits) if set(pair) <= bpe["vocab"].keys()]
    return tokenizer


@pytest.mark.parametrize("layout", ["gemma", "mistral", "llama2", "qwen3_5"])
def test_tokenizers_in_llama_cpp(layout, tmp_path):
    model = shutil.copytree(FIXTURES / "llama", tmp_path / "model")
    (model / "tokenizer.json").write_text(json.dumps(as_published(layout)))
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    config = AutoConfig.from_pretrained(model, vocab_size=tokenizer.get_vocab_size())
    AutoModelForCausalLM.from_config(config).save_pretrained(model)
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    hairpin("train", tmp_path / "recipe.yaml", f"model={model}", "--out", tmp_path / "run")
    hairpin("export", tmp_path / "run", "--format", "gguf", "--out", tmp_path / "gguf")
    rng = random.Random(layout)
    pieces = [
        *" ".join(household_text()[:30]).split(),
        "  ",
        " ",
        " ",
        " ",
        "\n",
        "é",
        "猫",
        "नमस्ते",
    ]
    pieces += ["<|im_end|>", "42"]
    with llama_server("--model", tmp_path / "gguf" / "model.gguf", "--threads", "1") as url:
        for _ in range(100):
            text = "<|im_start|>" + "".join(rng.choices(pieces, k=20))
            expected = tokenizer.encode(text, add_special_tokens=False).ids
            assert post(f"{url}/tokenize", content=text)["tokens"] == expected, text


def test_llama_cpp(trained):
    name = trained.base.name
    if name in REFUSED:
        out = trained.folder / "gguf"
        process = run("hairpin", "export", trained.run, "--format", "gguf", "--out", out)
        assert process.returncode != 0 and REFUSED[name] in process.stderr
        return
    file = trained.export("gguf", "--dtype", "fp32") / "model.gguf"
    tokenizer = Tokenizer.from_file(str(trained.base / "tokenizer.json"))
    # A window that llama.cpp lacks is the file's whole context.
    window = families.shape_of(name).get("sliding_window") if name.startswith("mi") else None
    ids = trained.ids[: window - 2] if window else trained.ids
    places = [i for i in range(1, len(ids), 3) if "\ufffd" not in tokenizer.decode([ids[i]])]
    exact = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
    with llama_server("--model", file, *exact, "--threads", "1", "--parallel", "1") as url:
        gaps = [abs(served_log_prob(url, ids[:i], ids[i]) - trained.logp[i - 1]) for i in places]
    mean = sum(gaps) / len(gaps)
    print(f"{name} {trained.mode}: {len(gaps)} tokens, mean gap {mean:.6f}")
    assert mean < 2e-3  # llama.cpp takes GELU from a table in fp16
