"""The best step that we could write in PyTorch, with no padding anywhere.

The rollout keeps each episode's cache, computes a task's opening once, and merges the adapter. A
pass takes every episode up to its next choice, so forced tokens go in as chunks. Its log-probs are
the old ones, so nothing is scored. Training takes each episode as one sequence, up to its last
choice. The head is computed only at choices, and only for the tokens that are allowed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from bench.peers.episodes import Choice, Episode, Step
from bench.peers.ledger import Ledger


@dataclass
class Player:
    ids: list[int]  # all that comes before the last choice
    choices: list[Choice]
    advantage: float
    logp: list[float] = field(default_factory=list)  # of the choices made so far
    cache: torch.Tensor = field(init=False)  # layer, key or value, head, position, feature
    n_cached: int = 0

    @property
    def next_choice(self) -> Choice:
        return self.choices[len(self.logp)]


def new_player(episode: Episode) -> Player:
    ids = episode[-1].ids
    if any(turn.ids != ids[: len(turn.ids)] for turn in episode):
        raise ValueError("one sequence for each episode needs an append-only transcript")
    choices = [choice for turn in episode for choice in turn.choices]
    return Player(ids[: choices[-1].position], choices, episode[0].advantage)


def allowed_log_probs(model: Any, step: Step, hidden: torch.Tensor, choice: Choice) -> torch.Tensor:
    rows = model.get_output_embeddings().weight[choice.allowed or slice(step.n_tokens)]
    return torch.log_softmax((rows @ hidden).float() / step.temperature, -1)


def chosen_index(choice: Choice) -> int:
    return choice.allowed.index(choice.token) if choice.allowed else choice.token


# ---- The rollout ----


@dataclass(frozen=True)
class Span:
    """One episode's rows of a pass."""

    cache: torch.Tensor
    rows: slice
    start: int
    end: int
    mask: torch.Tensor | None


def packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    _mask: None,
    *,
    scaling: float,
    spans: Sequence[Span],
    **_: object,
) -> tuple[torch.Tensor, None]:
    """The tokens of all episodes lie in one row, and each attends to its own episode's cache."""
    new = torch.cat([key, value])
    outputs = []
    for span in spans:
        cache = span.cache[module.layer_idx, :, :, : span.end]
        cache[:, :, span.start :] = new[:, :, span.rows]
        outputs.append(
            scaled_dot_product_attention(
                query[:, :, span.rows],
                cache[:1],
                cache[1:],
                attn_mask=span.mask,
                is_causal=span.start == 0,
                scale=scaling,
                enable_gqa=True,
            ).transpose(1, 2)
        )
    return torch.cat(outputs, 1), None


def advance(model: Any, players: Sequence[Player], ledger: Ledger) -> torch.Tensor:
    """Feeds each player up to its next choice, and returns the hidden state there."""
    ids: list[int] = []
    spans = []
    for player in players:
        start, end = player.n_cached, player.next_choice.position
        mask = None
        if start > 0 and end - start > 1:
            mask = torch.full((end - start, end), -torch.inf, dtype=model.dtype).triu(start + 1)
        spans.append(Span(player.cache, slice(len(ids), len(ids) + end - start), start, end, mask))
        ids += player.ids[start:end]
        player.n_cached = end
    ledger.phase("rollout")["forward"] += len(ids)
    positions = torch.cat([torch.arange(span.start, span.end) for span in spans])
    hidden: torch.Tensor = model.get_decoder()(
        input_ids=torch.tensor([ids]), position_ids=positions[None], use_cache=False, spans=spans
    ).last_hidden_state
    return hidden[0, [span.rows.stop - 1 for span in spans]]


def choose(model: Any, step: Step, player: Player, hidden: torch.Tensor) -> None:
    """Pays for a draw, and then takes the recorded token."""
    logp = allowed_log_probs(model, step, hidden, player.next_choice)
    torch.searchsorted(logp.exp().cumsum(0), torch.rand(1))
    player.logp.append(logp[chosen_index(player.next_choice)].item())


@torch.inference_mode()
def roll_out(model: Any, step: Step, groups: Sequence[Sequence[Player]], ledger: Ledger) -> None:
    config = model.config
    head_dim = model.get_decoder().layers[0].self_attn.head_dim
    players = [player for group in groups for player in group]
    for player in players:
        shape = (config.num_hidden_layers, 2, config.num_key_value_heads, len(player.ids), head_dim)
        player.cache = torch.empty(shape, dtype=model.dtype)

    for first, *others in groups:
        [hidden] = advance(model, [first], ledger)
        for player in others:
            player.n_cached = n = first.n_cached
            assert player.ids[: player.next_choice.position] == first.ids[:n]
            player.cache[..., :n, :] = first.cache[..., :n, :]
        for player in (first, *others):
            choose(model, step, player, hidden)
    while live := [player for player in players if len(player.logp) < len(player.choices)]:
        for player, hidden in zip(live, advance(model, live, ledger), strict=True):
            choose(model, step, player, hidden)
    for player in players:
        del player.cache


# ---- Training ----


def clipped_loss(
    step: Step, logp: torch.Tensor, old_logp: torch.Tensor, advantage: float
) -> torch.Tensor:
    """These tokens' part of the mean over all the step's choices."""
    ratio = (logp - old_logp).exp()
    capped = ratio.clamp(1 - step.clip, 1 + step.clip)
    return -torch.minimum(ratio * advantage, capped * advantage).sum() / step.n_choices


def train(model: Any, step: Step, player: Player, ledger: Ledger) -> None:
    output = model.get_decoder()(input_ids=torch.tensor([player.ids]), use_cache=False)
    states = output.last_hidden_state[0, [choice.position - 1 for choice in player.choices]]
    logp = torch.stack(
        [
            allowed_log_probs(model, step, hidden, choice)[chosen_index(choice)]
            for hidden, choice in zip(states, player.choices, strict=True)
        ]
    )
    torch.autograd.backward(clipped_loss(step, logp, torch.tensor(player.logp), player.advantage))
    ledger.compare(player.choices, logp.tolist())
    for direction in ("forward", "backward"):
        ledger.phase("train")[direction] += len(player.ids)


def run(model: Any, step: Step, ledger: Ledger) -> None:
    """Leaves the gradient in the model."""
    groups = [[new_player(episode) for episode in group] for group in step.groups]
    players = [player for group in groups for player in group]
    AttentionInterface.register("packed", packed_attention)
    with ledger.timing("rollout"):
        model.set_attn_implementation("packed")
        model.merge_adapter()
        roll_out(model, step, groups, ledger)
        model.unmerge_adapter()
        model.set_attn_implementation("sdpa")
    for player in players:
        ledger.compare(player.choices, player.logp)

    with ledger.timing("train"):
        for player in players:
            train(model, step, player, ledger)
