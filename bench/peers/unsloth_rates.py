"""Unsloth's CPU back end at a LoRA step of `hairpin bench`.

It trains through SFTTrainer, which is where it installs its defaults, and chooses its own dtype.
Gradient checkpointing is off, because it would slow the step.
"""

# It patches the others, so it comes first.
import unsloth  # type: ignore[import-not-found]

# isort: split
import random
import tempfile
from functools import cache
from typing import Any

import torch
from datasets import Dataset, disable_progress_bars
from transformers import PrinterCallback
from trl import SFTConfig, SFTTrainer

from bench.peers.results import Record
from bench.peers.trl_clock import StepClock
from bench.peers.work import Work


@cache
def load(name: str, lora_rank: int) -> tuple[Any, Any]:
    fast = unsloth.FastLanguageModel
    model, tokenizer = fast.from_pretrained(
        name, max_seq_length=8192, load_in_4bit=False, use_gradient_checkpointing=False
    )
    adapted = fast.get_peft_model(
        model, r=lora_rank, target_modules="all-linear", use_gradient_checkpointing=False
    )
    return adapted, tokenizer


def list_settings(model: Record, workload: str, bits: int) -> list[str]:
    return ["bf16" if unsloth.is_bfloat16_supported() else "fp32"]


def measure(model: Record, threads: int, sizes: Record, setting: str, workload: str) -> Record:
    work = Work(**sizes)
    adapted, tokenizer = load(model["source"], work.lora_rank)
    torch.set_num_threads(threads)
    disable_progress_bars()
    # The first ids are special, and one of them pads.
    ids = random.choices(range(3, len(tokenizer)), k=work.sequence_tokens)
    clock = StepClock()
    with tempfile.TemporaryDirectory() as folder:
        config = SFTConfig(
            folder,
            per_device_train_batch_size=1,
            max_steps=work.tries,
            max_length=len(ids),
            gradient_checkpointing=False,
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            report_to="none",
        )
        trainer = SFTTrainer(
            model=adapted,
            args=config,
            train_dataset=Dataset.from_dict({"input_ids": [ids]}),
            processing_class=tokenizer,
            callbacks=[clock],
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    assert torch.get_num_threads() == threads and not adapted.is_gradient_checkpointing
    build = f"{unsloth.__version__}, with PyTorch {torch.__version__}"
    return {"build": build, "rate": len(ids) / min(clock.seconds)}
