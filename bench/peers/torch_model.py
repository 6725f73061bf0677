"""Loads a model into PyTorch."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.utils import logging

from bench.peers.work import fastest_seconds

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


def load(name: str, dtype: str, threads: int) -> Any:
    """A name that is a file holds a shape, which gets random weights."""
    logging.disable_progress_bar()
    torch.manual_seed(1)
    torch.set_num_threads(threads)
    if Path(name).is_file():
        config = AutoConfig.from_pretrained(name)
        return AutoModelForCausalLM.from_config(config, dtype=DTYPES[dtype])
    return AutoModelForCausalLM.from_pretrained(name, dtype=DTYPES[dtype])


def describe_build() -> str:
    if torch.get_default_device().type == "cuda":
        return f"{torch.__version__}, on {torch.cuda.get_device_name()}"
    return f"{torch.__version__}, {torch.backends.cpu.get_cpu_capability()} kernels"


@torch.inference_mode()
def is_hopeless(model: Any, n_rows: int) -> bool:
    """Without bf16 instructions a bf16 step takes minutes, so one product is tried first."""
    head = model.get_output_embeddings().weight

    def seconds(weight: torch.Tensor) -> float:
        rows = torch.ones(min(n_rows, 64), weight.shape[1], dtype=weight.dtype)
        return fastest_seconds(lambda: torch.nn.functional.linear(rows, weight), 3)

    return head.dtype != torch.float32 and seconds(head) > 2 * seconds(head.float())
