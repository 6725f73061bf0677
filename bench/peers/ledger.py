"""A baseline's account of its time and tokens, by phase, and the sampling of work that is long."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from bench.peers.episodes import Choice
from bench.peers.results import Record

Piece = TypeVar("Piece")
GOLDEN = 0.618  # its multiples spread evenly over [0, 1), however many rounds there are


@dataclass
class Ledger:
    round_index: int
    whole: bool
    wait: Callable[[], None] = lambda: None  # for a device that works behind the host
    phases: dict[str, Record] = field(default_factory=dict)
    logp_error: float = 0  # the worst, against hairpin

    def phase(self, name: str) -> Record:
        return self.phases.setdefault(name, {"seconds": 0, "forward": 0, "backward": 0, "share": 1})

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        self.wait()
        start = time.perf_counter()
        yield
        self.wait()
        self.phase(name)["seconds"] += (time.perf_counter() - start) / self.phase(name)["share"]

    def sample(
        self, name: str, pieces: Sequence[Piece], n_tokens: Callable[[Piece], int], n: int
    ) -> Sequence[Piece]:
        """n pieces at even steps in the order of size, and others in each round. The phase counts
        the tokens of all the pieces, and `timing` scales its seconds up to them."""
        chosen = pieces
        if not self.whole and n < len(pieces):
            ranked = sorted(pieces, key=n_tokens)
            offset = (0.5 + GOLDEN * self.round_index) % 1
            chosen = [ranked[int((i + offset) * len(ranked) / n)] for i in range(n)]
        total = sum(map(n_tokens, pieces))
        self.phase(name).update(
            forward=total,
            backward=total if name == "train" else 0,
            share=sum(map(n_tokens, chosen)) / total,
        )
        return chosen

    def compare(self, choices: Sequence[Choice], logp: Sequence[float]) -> None:
        for choice, value in zip(choices, logp, strict=True):
            self.logp_error = max(self.logp_error, abs(value - choice.logp))
