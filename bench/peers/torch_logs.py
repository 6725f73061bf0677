"""PyTorch's sft on the token ids that bench/logs.c recorded, from hairpin's first adapter.

A conversation is one sequence, with no padding and no recomputation, and the head is computed only
for the tokens of replies.
"""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from bench.peers.results import Record
from bench.peers.torch_model import describe_build, load, with_adapter


@dataclass
class Row:
    ids: list[int]
    trained: list[int] = field(default_factory=list)  # positions


def merge(turns: list[Record]) -> list[Row]:
    """A turn gets a row of its own only if no later one starts with it."""
    rows: list[Row] = []
    for turn in reversed(turns):
        ids = turn["prompt"] + turn["reply"]
        row = next((row for row in rows if row.ids[: len(ids)] == ids), None)
        if not row:
            rows.append(row := Row(ids))
        row.trained += range(len(turn["prompt"]) + turn["n_untrained"], len(ids))
    return rows


def backward(model: Any, row: Row, n_tokens: int, n_trained: int) -> float:
    """Returns the row's part of the update's mean loss."""
    ids, trained = torch.tensor(row.ids), torch.tensor(row.trained)
    logits = model(input_ids=ids[None, :-1], use_cache=False, logits_to_keep=trained - 1).logits
    logits = logits[0, :, :n_tokens].float()
    loss = torch.nn.functional.cross_entropy(logits, ids[trained], reduction="sum") / n_trained
    torch.autograd.backward(loss)
    return loss.item()


def measure(folder: str, dtype: str, threads: int) -> Record:
    record = json.loads((Path(folder) / "conversations.json").read_text())
    base = load(record["model"], dtype, threads)
    model = with_adapter(base, Path(folder), record["lora_rank"], record["lora_alpha"])
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, lr=1e-4, fused=True)
    steps = []
    for conversations in record["steps"]:
        rows = [row for turns in conversations for row in merge(turns)]
        n_trained = sum(len(row.trained) for row in rows)
        start = time.perf_counter()
        loss = sum(backward(model, row, record["n_tokens"], n_trained) for row in rows)
        grad_norm = torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True).item()
        optimiser.step()
        optimiser.zero_grad()
        seconds, n_tokens = time.perf_counter() - start, sum(len(row.ids) - 1 for row in rows)
        steps.append(
            {"seconds": seconds, "backward": n_tokens, "loss": loss, "grad_norm": grad_norm}
        )
    return {"build": describe_build(), "dtype": dtype, "steps": steps}
