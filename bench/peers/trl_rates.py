"""TRL on a GPU, at the workloads of bench/gpu_rates.c.

Training is SFTTrainer's, in bf16 with SDPA and fused AdamW. Gradient checkpointing, which TRL turns
on by default, is off, because it would slow the step. Generation is transformers' generate() with
the adapter in place, which is what TRL's online trainers call unless they are given vLLM.
"""

import tempfile
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, models
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    PreTrainedTokenizerFast,
    PrinterCallback,
)
from trl import SFTConfig, SFTTrainer
from trl import __version__ as trl_version

from bench.peers.results import Record
from bench.peers.trl_clock import StepClock
from bench.peers.work import fastest_seconds


def random_ids(model: Any, work: Record) -> torch.Tensor:
    length = work["shared"] + work["prompt"] + work["reply"]
    ids = torch.randint(1, model.config.vocab_size, (work["sequences"], length))
    ids[:, : work["shared"]] = ids[0, : work["shared"]].clone()
    return ids


def train_seconds(model: Any, work: Record, tries: int) -> float:
    rows = random_ids(model, work).tolist()
    n_prompt = work["shared"] + work["prompt"]
    labels = [[-100] * n_prompt + row[n_prompt:] for row in rows]
    # The ids are given, so the tokenizer only has to name a padding token.
    words = Tokenizer(models.WordLevel({"<pad>": 0}, unk_token="<pad>"))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", eos_token="<pad>"
    )
    clock = StepClock()
    with tempfile.TemporaryDirectory() as folder:
        config = SFTConfig(
            folder,
            per_device_train_batch_size=len(rows),
            max_steps=tries,
            max_length=None,
            gradient_checkpointing=False,
            bf16=torch.cuda.is_available(),
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            report_to="none",
        )
        trainer = SFTTrainer(
            model,
            config,
            train_dataset=Dataset.from_dict({"input_ids": rows, "labels": labels}),
            processing_class=tokenizer,
            callbacks=[clock],
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return min(clock.seconds)


def generate_seconds(model: Any, work: Record, tries: int) -> float:
    prompts = random_ids(model, work)[:, : -work["reply"]].to(model.device)
    model.eval()

    def run() -> None:
        model.generate(
            prompts,
            attention_mask=torch.ones_like(prompts),
            do_sample=True,
            top_k=0,
            use_cache=True,
            min_new_tokens=work["reply"],
            max_new_tokens=work["reply"],
        )
        torch.cuda.synchronize()

    return fastest_seconds(run, tries)


def measure(shape: str, workloads: dict[str, Record], tries: int, lora_rank: int) -> Record:
    torch.manual_seed(1)
    with torch.device("cuda"):
        base = AutoModelForCausalLM.from_config(
            AutoConfig.from_pretrained(shape), dtype=torch.bfloat16
        )
    model = get_peft_model(base, LoraConfig(r=lora_rank, target_modules="all-linear"))
    results = {}
    # Generation comes first, since the trainer leaves its own wrappers on the model.
    for name, work in sorted(workloads.items(), key=lambda item: item[1]["trains"]):
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        seconds_of = train_seconds if work["trains"] else generate_seconds
        try:
            seconds = seconds_of(model, work, tries)
        except torch.OutOfMemoryError:
            continue
        results[name] = {"seconds": seconds, "gpu_bytes": torch.cuda.max_memory_reserved()}
    build = f"TRL {trl_version}, PyTorch {torch.__version__}, on {torch.cuda.get_device_name()}"
    return {"build": build, "workloads": results}
