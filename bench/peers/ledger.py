"""A baseline's account of its time and tokens, by phase."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from bench.peers.episodes import Choice
from bench.peers.results import Record


@dataclass
class Ledger:
    wait: Callable[[], None]  # for a device that works behind the host
    phases: dict[str, Record] = field(default_factory=dict)
    logp_error: float = 0  # the worst, against hairpin

    def phase(self, name: str) -> Record:
        return self.phases.setdefault(name, {"seconds": 0, "forward": 0, "backward": 0})

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        self.wait()
        start = time.perf_counter()
        yield
        self.wait()
        self.phase(name)["seconds"] += time.perf_counter() - start

    def compare(self, choices: Sequence[Choice], logp: Sequence[float]) -> None:
        for choice, value in zip(choices, logp, strict=True):
            self.logp_error = max(self.logp_error, abs(value - choice.logp))
