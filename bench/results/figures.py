"""Figures with intervals, and their tables. `hairpin compare` does the statistics."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.results.plan import Record, Setup


def compare(setup: Setup, evaluations: Iterable[Record]) -> list[Record]:
    """A group for each recipe, with its gain over the first."""
    with TemporaryDirectory() as folder:
        paths = []
        for i, evaluation in enumerate(evaluations):
            paths.append(Path(folder, f"{i}.json"))
            paths[-1].write_text(json.dumps(evaluation))
        groups: list[Record] = setup.ask("compare", *paths)["groups"]
    return groups


def percent(record: Record, key: str, sign: str = "") -> str:
    # Adding 0 turns -0.0 into 0.0.
    points = (round(100 * x, 1) + 0 for x in (record[key], *record["interval"]))
    value, low, high = (f"{x:{sign}.1f}" for x in points)
    return f"{value} [{low}, {high}]"


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows))
