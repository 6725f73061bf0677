"""The workloads of `hairpin bench`, their sizes, and how a peer is timed at one."""

import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

Action = Callable[[], object]
KINDS = "prefill|decode_1|decode_16|decode_64|lora_step|full_step"


@dataclass(frozen=True)
class Workload:
    """Written as KIND[:TOKENS][:int8 or :int4], as in lora_step:4096 or decode_1:int8."""

    name: str
    kind: str
    tokens: int  # of a prefill or a training step
    bits: int  # of each frozen weight

    @classmethod
    def parse(cls, name: str) -> Self:
        found = re.fullmatch(rf"({KINDS})(?::([1-9]\d*))?(?::int([48]))?", name)
        if not found or (found[1] == "full_step" and found[3]):
            raise ValueError(name)
        return cls(name, found[1], int(found[2] or 512), int(found[3] or 16))


@dataclass(frozen=True)
class Work:
    sequence_tokens: int
    prompt_tokens: int
    decode_tokens: int
    lora_rank: int
    tries: int
    seconds: float = math.inf  # after which no further try starts

    def rate(self, workload: str, action: Action) -> float:
        """Tokens per second."""
        n = n_decoded(workload)
        n_tokens = n * self.decode_tokens if n else self.sequence_tokens
        return n_tokens / fastest_seconds(action, self.tries, self.seconds)


def n_decoded(workload: str) -> int:
    """The sequences of a workload such as decode_16; 0 for any other kind."""
    return int(workload.removeprefix("decode_")) if workload.startswith("decode_") else 0


def fastest_seconds(action: Action, tries: int, limit_seconds: float = math.inf) -> float:
    times: list[float] = []
    while len(times) < tries and sum(times) < limit_seconds:
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)
