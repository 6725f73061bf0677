"""The file of raw measurements, and the statistics and tables that are made from it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, Self

Record = dict[str, Any]


@dataclass(frozen=True)
class Results:
    """One JSON line for each measurement, written as soon as it is taken."""

    path: Path
    records: list[Record]

    @classmethod
    def create(cls, path: Path) -> Self:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
        return cls(path, [])

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(path, [json.loads(line) for line in path.read_text().splitlines()])

    def add(self, part: str, **values: Any) -> None:
        self.records.append({"part": part, **values})
        with self.path.open("a") as file:
            file.write(json.dumps(self.records[-1]) + "\n")

    def select(self, part: str, **values: object) -> list[Record]:
        wanted = {"part": part, **values}.items()
        return [r for r in self.records if all(r.get(key) == value for key, value in wanted)]


def with_spread(values: Sequence[float], digits: int = 0) -> str:
    """The median, then the lowest and the highest."""
    if not values:
        return "-"
    middle, low, high = (f"{f(values):.{digits}f}" for f in (median, min, max))
    return f"{middle} ({low}-{high})" if len(values) > 1 else middle


def ratios(numerators: Sequence[float], denominators: Sequence[float]) -> list[float]:
    """Round by round, so that a drift in the machine's speed cancels. A round that only one side
    finished is left out."""
    return [a / b for a, b in zip(numerators, denominators, strict=False)]


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        aligned = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        print(name.ljust(widths[0]), *aligned, sep="   ")
