"""Loads a model into PyTorch, and makes checkpoints with random weights."""

import json
import shutil
from functools import cache
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, set_peft_model_state_dict
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.utils import logging

from bench.peers.job import ROOT
from bench.peers.work import fastest_seconds

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
TOKENIZER = ROOT / "tests" / "fixtures" / "qwen3"

logging.disable_progress_bar()
# Strong decays in recurrent layers make denormals, which are slow. New threads inherit this.
torch.set_flush_denormal(True)


def load(name: str, dtype: str, threads: int) -> Any:
    torch.manual_seed(1)
    torch.set_num_threads(threads)
    return AutoModelForCausalLM.from_pretrained(name, dtype=DTYPES[dtype])


def with_adapter(model: Any, folder: Path, rank: int, alpha: float) -> Any:
    """With the first adapter that hairpin left in the folder, after one pass as a warm-up."""
    lora = LoraConfig(r=rank, lora_alpha=alpha, target_modules="all-linear")
    model = get_peft_model(model, lora, autocast_adapter_dtype=False)
    outcome = set_peft_model_state_dict(model, load_file(folder / "start" / "weights.safetensors"))
    assert not outcome.unexpected_keys
    ids = torch.zeros(1, 16, dtype=torch.long, device=model.device)
    model(input_ids=ids, logits_to_keep=1).logits.sum().backward()
    model.zero_grad()
    return model


def save_tokenizer(n_tokens: int, folder: Path) -> None:
    """hairpin leaves out the rows of the head that have no token, so each row gets one."""
    tokenizer = json.loads((TOKENIZER / "tokenizer.json").read_text())
    vocab = tokenizer["model"]["vocab"]
    vocab |= {f"filler{index}": index for index in range(len(vocab), n_tokens)}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    shutil.copy(TOKENIZER / "tokenizer_config.json", folder)


def save_random(shape: str, folder: str) -> None:
    """The text part of the shape, in bf16. The folder appears whole."""
    config = AutoConfig.from_pretrained(shape).get_text_config()
    config.update({"pad_token_id": None, "bos_token_id": 1, "eos_token_id": 2})
    partial = Path(f"{folder}.partial")
    torch.manual_seed(1)
    AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(partial)
    save_tokenizer(config.vocab_size, partial)
    partial.rename(folder)


def describe_build() -> str:
    if torch.get_default_device().type == "cuda":
        return f"{torch.__version__}, on {torch.cuda.get_device_name()}"
    return f"{torch.__version__}, {torch.backends.cpu.get_cpu_capability()} kernels"


@cache
def is_bf16_hopeless(trains: bool) -> bool:
    """Without bf16 instructions even a short probe takes minutes, so one product is tried first."""

    def seconds(dtype: torch.dtype) -> float:
        rows, weight = torch.ones(64, 512, dtype=dtype), torch.ones(512, 512, dtype=dtype)
        return fastest_seconds(lambda: rows @ (weight if trains else weight.T), 5, 0.1)

    return seconds(torch.bfloat16) > 2 * seconds(torch.float32)
