"""The step that bench/whole_step.c recorded."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from bench.peers.results import Record


@dataclass(frozen=True)
class Choice:
    """A token of a reply that its mask did not force."""

    position: int
    token: int
    allowed: list[int]  # empty for the whole vocabulary
    logp: float  # hairpin's


@dataclass(frozen=True)
class Turn:
    ids: list[int]  # the prompt, then the reply
    choices: list[Choice]
    advantage: float

    @classmethod
    def read(cls, turn: Record, advantage: float) -> Self:
        tokens = zip(turn["reply"], turn["allowed"], turn["logp"], strict=True)
        choices = [
            Choice(position, token, allowed, logp)
            for position, (token, allowed, logp) in enumerate(tokens, len(turn["prompt"]))
            if len(allowed) != 1
        ]
        return cls(turn["prompt"] + turn["reply"], choices, advantage)


Episode = list[Turn]


@dataclass(frozen=True)
class Step:
    model: str  # a folder
    n_tokens: int  # ids from here on are padding
    lora_rank: int
    lora_alpha: float
    temperature: float
    clip: float
    groups: list[list[Episode]]  # the attempts at each task

    @classmethod
    def read(cls, folder: Path) -> Self:
        record = json.loads((folder / "episodes.json").read_text())
        record["groups"] = [
            [[Turn.read(turn, each["advantage"]) for turn in each["turns"]] for each in group]
            for group in record["groups"]
        ]
        return cls(**record)

    @property
    def turns(self) -> list[Turn]:
        return [turn for group in self.groups for episode in group for turn in episode]

    @cached_property
    def n_choices(self) -> int:
        return sum(len(turn.choices) for turn in self.turns)
