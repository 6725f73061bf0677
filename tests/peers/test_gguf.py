"""The gguf package finds in a GGUF export the model of the same run's export for transformers.
tests/server has llama.cpp and Ollama run it."""

import json
import shutil

import gguf
import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard
from programs import FIXTURES, hairpin
from safetensors.numpy import load_file
from tokenizers import AddedToken, Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from tools.fixtures.chat_ids import TEMPLATES

Type = gguf.GGMLQuantizationType
DTYPES = {
    "bf16": (Type.BF16, gguf.LlamaFileType.MOSTLY_BF16),
    "fp32": (Type.F32, gguf.LlamaFileType.ALL_F32),
    "q8_0": (Type.Q8_0, gguf.LlamaFileType.MOSTLY_Q8_0),
}
RECIPE = """
env: household
teacher: expert
threads: 1
max_turns: 2
eval_tasks: 0
validations: 0
eval_temperature: 0.25
stages: [{method: sft, episodes: 1, steps: 1, lr: 0.01}]
"""


def make_llama_3(folder):
    """With Llama 3's tokenizer and template, a q_proj that is written in two pieces, and blocks
    whose scales in Q8_0 run from zero through the subnormal numbers to near the largest."""
    config = AutoConfig.from_pretrained(FIXTURES / "llama")
    config.update({"hidden_size": 1056, "num_attention_heads": 22, "head_dim": 48})
    config.update({"num_hidden_layers": 1, "vocab_size": 920, "eos_token_id": [70, 71]})
    torch.manual_seed(1)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    unused = model.get_input_embeddings().weight.data[130:180]  # bytes that the text lacks
    unused *= 2.0 ** torch.arange(-24, 26)[:, None]
    unused[0] = 0
    unused[1, :32] = torch.tensor([127, *(n - 15.5 for n in range(31))])  # ties
    model.save_pretrained(folder)
    shutil.copy(TEMPLATES / "llama3.jinja", folder / "chat_template.jinja")
    (folder / "tokenizer_config.json").write_text('{"bos_token": "<|begin_of_text|>"}')
    tokenizer = Tokenizer.from_file(str(FIXTURES / "text" / "llama.json"))
    tokenizer.add_tokens([AddedToken("<ordinary>", normalized=False)])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


class Exports:
    def __init__(self, folder, family, mode):
        self.family, self.folder = family, folder
        self.base = make_llama_3(folder / "base") if family == "llama3" else FIXTURES / family
        recipe, run = folder / "recipe.yaml", folder / "run"
        recipe.write_text(RECIPE)
        hairpin("train", recipe, f"model={self.base}", f"train={mode}", "--out", run)
        hairpin("export", run, "--format", "hf", "--dtype", "fp32", "--out", folder / "hf")
        for dtype in DTYPES:
            flags = [] if dtype == "bf16" else ["--dtype", dtype]
            hairpin("export", run, "--format", "gguf", *flags, "--out", folder / dtype)
        self.files = {dtype: gguf.GGUFReader(folder / dtype / "model.gguf") for dtype in DTYPES}
        self.config = AutoConfig.from_pretrained(folder / "hf")
        self.tokenizer = Tokenizer.from_file(str(self.base / "tokenizer.json"))

    def metadata(self, prefix):
        fields = self.files["bf16"].fields
        keys = [key for key in fields if key.startswith(prefix)]
        return {key.removeprefix(prefix): fields[key].contents() for key in keys}


@pytest.fixture(
    scope="module",
    params=["llama-full", "qwen2-lora", "qwen3-full", "llama3-lora"],
)
def exports(request, tmp_path_factory):
    return Exports(tmp_path_factory.mktemp("gguf"), *request.param.split("-"))


def head_dim(config):
    return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads


def expected_tensors(exports):
    config = exports.config
    architecture = gguf.MODEL_ARCH[config.model_type.upper()]
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for name, values in load_file(exports.folder / "hf" / "model.safetensors").items():
        if "embed_tokens" in name or "lm_head" in name:
            values = values[: exports.tokenizer.get_vocab_size()]
        if config.model_type == "llama" and ("q_proj" in name or "k_proj" in name):
            halves = np.arange(len(values)).reshape(-1, 2, head_dim(config) // 2)
            values = values[halves.transpose(0, 2, 1).flatten()]
        yield names.get_name(name, try_suffixes=(".weight", ".bias")), values


@pytest.mark.parametrize("dtype", DTYPES)
def test_tensors(exports, dtype):
    kind, file_type = DTYPES[dtype]
    file = exports.files[dtype]
    assert file.fields["general.file_type"].contents() == file_type
    stored = {tensor.name: tensor for tensor in file.tensors}
    for name, values in expected_tensors(exports):
        tensor = stored.pop(name)
        is_ragged = kind == Type.Q8_0 and values.shape[-1] % 32
        expected = Type.F32 if values.ndim == 1 else Type.BF16 if is_ragged else kind
        assert (tensor.tensor_type, tuple(tensor.shape)) == (expected, values.shape[::-1]), name
        np.testing.assert_array_equal(tensor.data, gguf.quantize(values, expected), name)
    if exports.config.model_type == "llama":
        scaled, _ = ROPE_INIT_FUNCTIONS["llama3"](exports.config, "cpu")
        theta = exports.config.rope_parameters["rope_theta"]
        plain = theta ** -np.linspace(0, 1, len(scaled), endpoint=False)
        divisors = stored.pop("rope_freqs.weight").data
        np.testing.assert_allclose(plain / divisors, scaled, rtol=1e-5)
    assert not stored


def test_shape(exports):
    config = exports.config
    assert exports.metadata("general.")["architecture"] == config.model_type
    assert exports.metadata(f"{config.model_type}.") == {
        "vocab_size": exports.tokenizer.get_vocab_size(),
        "context_length": config.max_position_embeddings,
        "block_count": config.num_hidden_layers,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": head_dim(config),
        "attention.value_length": head_dim(config),
        "attention.layer_norm_rms_epsilon": np.float32(config.rms_norm_eps),
        "rope.dimension_count": head_dim(config),
        "rope.freq_base": config.rope_parameters["rope_theta"],
    }
    assert exports.metadata("general.sampling.")["temp"] == 0.25


def test_tokenizer(exports):
    tokenizer = exports.tokenizer
    ids = range(tokenizer.get_vocab_size())
    types = [gguf.TokenType.NORMAL for _ in ids]
    for token, added in tokenizer.get_added_tokens_decoder().items():
        types[token] = gguf.TokenType.CONTROL if added.special else gguf.TokenType.USER_DEFINED
    merges = json.loads(tokenizer.to_str())["model"]["merges"]
    ends = {"eos_token_id": 2, "eot_token_id": 2, "eos_token_ids": [2], "bos_token_id": 1}
    if exports.family == "llama3":
        ends = {"eos_token_id": 906, "eom_token_id": 70, "eot_token_id": 71, "bos_token_id": 903}
        ends["eos_token_ids"] = [906, 70, 71]
    assert exports.metadata("tokenizer.ggml.") == ends | {
        "model": "gpt2",
        "pre": {"llama": "smollm", "llama3": "llama-bpe"}.get(exports.family, "qwen2"),
        "tokens": [tokenizer.id_to_token(token) for token in ids],
        "token_type": types,
        "merges": [" ".join(merge) for merge in merges],
        "add_bos_token": exports.family == "llama3",
        "add_eos_token": False,
    }
    template = (exports.folder / "hf" / "chat_template.jinja").read_text()
    assert exports.metadata("tokenizer.")["chat_template"] == template


def test_the_folder_can_be_published(exports):
    out = exports.folder / "bf16"
    card = ModelCard.load(out / "README.md")
    assert card.data.library_name == "gguf"
    for command in ("llama-server --model model.gguf", "ollama create", "vllm serve ./model.gguf"):
        assert f"\n{command} " in card.text
    assert (out / "Modelfile").read_text().startswith("FROM ./model.gguf\n")
    for path in out.iterdir():
        for private in (exports.base, exports.folder):
            assert bytes(private) not in path.read_bytes(), path
