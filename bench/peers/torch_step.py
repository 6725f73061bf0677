"""PyTorch's step on the episodes that hairpin recorded, from hairpin's first adapter."""

from pathlib import Path

import torch

from bench.peers import torch_best
from bench.peers.episodes import Step
from bench.peers.ledger import Ledger
from bench.peers.results import Record
from bench.peers.torch_model import describe_build, load, with_adapter


def measure(folder: str, device: str, dtype: str, threads: int) -> Record:
    step = Step.read(Path(folder))
    base = load(step.model, dtype, threads).to(device)
    model = with_adapter(base, Path(folder), step.lora_rank, step.lora_alpha)
    if device != "cpu":  # a default device slows every call a little
        torch.set_default_device(device)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, lr=1e-4, fused=True)

    ledger = Ledger(torch.get_device_module(device).synchronize)
    torch_best.run(model, step, ledger)
    with ledger.timing("train"):
        grad_norm = torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimiser.step()
    return {
        "build": describe_build(),
        "dtype": dtype,
        "layer_weights": sum(w.numel() for w in model.get_decoder().layers.parameters()),
        "phases": ledger.phases,
        "logp_error": ledger.logp_error,
        "grad_norm": grad_norm.item(),
    }
