"""PyTorch at the workloads of `hairpin bench`.

It gets what a careful user would give it: SDPA, a key-value cache without the overhead of
generate(), logits only where they are needed, and fused AdamW. Its bf16 training keeps no fp32
masters, which is less work than hairpin does.
"""

from functools import lru_cache
from typing import Any

import torch
from peft import LoraConfig, get_peft_model

from bench.peers.results import Record
from bench.peers.torch_model import describe_build, is_bf16_hopeless, load
from bench.peers.work import Action, Work, n_decoded

load_once = lru_cache(maxsize=2)(load)  # a model in both dtypes


def random_ids(model: Any, n_sequences: int, n_tokens: int) -> torch.Tensor:
    return torch.randint(model.config.vocab_size, (n_sequences, n_tokens))


@torch.inference_mode()
def next_tokens(model: Any, ids: torch.Tensor, cache: Any) -> tuple[torch.Tensor, Any]:
    """Samples by the cumulative sum, which on a CPU is much faster than torch.multinomial."""
    output = model(ids, cache=cache, use_cache=True, logits_to_keep=1)
    cumulative = output.logits[:, -1].float().softmax(-1).cumsum(-1)
    draws = torch.rand(len(ids), 1) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, draws), output.cache


def prefill(model: Any, work: Work) -> Action:
    ids = random_ids(model, 1, work.sequence_tokens)
    return lambda: next_tokens(model, ids, None)


def decode(model: Any, work: Work, n_sequences: int) -> Action:
    ids, cache = next_tokens(model, random_ids(model, n_sequences, work.prompt_tokens), None)

    def run() -> None:
        nonlocal ids, cache
        for _ in range(work.decode_tokens):
            ids, cache = next_tokens(model, ids, cache)

    return run


def train(model: Any, work: Work) -> Action:
    ids = random_ids(model, 1, work.sequence_tokens + 1)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, lr=1e-5, fused=True)

    def run() -> None:
        logits = model(ids[:, :-1], use_cache=False).logits[0].float()
        torch.autograd.backward(torch.nn.functional.cross_entropy(logits, ids[0, 1:]))
        torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimiser.step()
        optimiser.zero_grad()

    return run


def list_settings(model: Record, workload: str, bits: int) -> list[str]:
    """One sequence decodes as fast as memory is read, so bf16 may win even where it is emulated."""
    trains = workload.endswith("_step")
    return ["fp32"] if workload != "decode_1" and is_bf16_hopeless(trains) else ["fp32", "bf16"]


def rate(model: Any, work: Work, workload: str) -> float:
    if workload == "prefill":
        return work.rate(workload, prefill(model, work))
    if workload == "full_step":
        return work.rate(workload, train(model.requires_grad_(), work))
    if workload == "lora_step":
        lora = LoraConfig(r=work.lora_rank, target_modules="all-linear")
        adapted = get_peft_model(model, lora, autocast_adapter_dtype=False)
        tokens_per_second = work.rate(workload, train(adapted, work))
        adapted.unload()
        return tokens_per_second
    return work.rate(workload, decode(model, work, n_decoded(workload)))


def measure(model: Record, threads: int, sizes: Record, setting: str, workload: str) -> Record:
    loaded = load_once(model["source"], setting, threads)
    return {"build": describe_build(), "rate": rate(loaded, Work(**sizes), workload)}
