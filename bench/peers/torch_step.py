"""One baseline's step on the episodes that hairpin recorded, from hairpin's first adapter."""

import importlib
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, set_peft_model_state_dict
from safetensors.torch import load_file

from bench.peers.episodes import Step
from bench.peers.ledger import Ledger
from bench.peers.results import Record
from bench.peers.torch_model import describe_build, load


def load_policy(folder: Path, step: Step, dtype: str, threads: int) -> Any:
    lora = LoraConfig(r=step.lora_rank, lora_alpha=step.lora_alpha, target_modules="all-linear")
    model = get_peft_model(load(step.model, dtype, threads), lora, autocast_adapter_dtype=False)
    outcome = set_peft_model_state_dict(model, load_file(folder / "start" / "weights.safetensors"))
    assert not outcome.unexpected_keys
    return model


def warm_up(model: Any) -> None:
    """A first pass pays for setting things up, which scaling would multiply."""
    model(input_ids=torch.zeros(1, 16, dtype=torch.long), logits_to_keep=1).logits.sum().backward()
    model.zero_grad()


def measure(
    folder: str,
    baseline: str,
    device: str,
    dtype: str,
    threads: int,
    round_index: int,
    whole: bool,
) -> Record:
    # Only the baseline's own libraries may count towards its memory.
    run = importlib.import_module(f"bench.peers.torch_{baseline}").run
    step = Step.read(Path(folder))
    model = load_policy(Path(folder), step, dtype, threads).to(device)
    if device != "cpu":  # a default device slows every call a little
        torch.set_default_device(device)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, lr=1e-4, fused=True)
    warm_up(model)

    ledger = Ledger(round_index, whole, torch.get_device_module(device).synchronize)
    run(model, step, ledger)
    with ledger.timing("update"):
        grad_norm = torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimiser.step()
    ledger.phase("train")["seconds"] += ledger.phases.pop("update")["seconds"]
    return {
        "build": describe_build(),
        "dtype": dtype,
        "layer_weights": sum(w.numel() for w in model.get_decoder().layers.parameters()),
        "phases": ledger.phases,
        "logp_error": ledger.logp_error,
        "grad_norm": grad_norm.item() if ledger.phase("train")["share"] == 1 else None,
    }
