"""Turns a shape into a checkpoint with random weights, which every side loads. It is kept."""

import hashlib
from pathlib import Path

from bench.peers.job import ROOT, SHAPES, Worker, note
from bench.peers.results import Record

FOLDERS = [SHAPES, ROOT / "tests" / "fixtures" / "published"]


def find_config(name: str) -> Path | None:
    places = [Path(name), *(folder / f"{name}.json" for folder in FOLDERS)]
    return next((path for path in places if path.is_file()), None)


def open_model(name: str, cache: Path, pytorch: Worker) -> Record:
    """Of a shape, a folder or a hub name. Its `source` is what hairpin and transformers load, and
    `cache` is a folder for its GGUF files, whose speed depends on the shape alone."""
    shape = find_config(name)
    config = shape or Path(name) / "config.json"
    digest = hashlib.sha256(config.read_bytes() if config.exists() else name.encode())
    title = shape.stem if shape else Path(name).name
    folder = cache / f"{title}-{digest.hexdigest()[:8]}"
    source = folder / "checkpoint" if shape else name
    if shape and not Path(source).exists():
        note(f"writing random weights to {source}")
        pytorch.call("torch_model.save_random", shape=shape, folder=source)
    return {"title": title, "source": str(source), "cache": str(folder)}
