"""The peers: what each can do, how its process starts, and the probe for its best setting."""

import argparse
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.peers.job import DEFAULT_MODEL, Job, Worker
from bench.peers.results import Record
from bench.peers.work import Workload, n_decoded

MODULES = {
    "PyTorch": "torch_rates",
    "llama.cpp": "llama_rates",
    "Unsloth": "unsloth_rates",
    "Unsloth-compiled": "unsloth_rates",
}
PEERS = list(MODULES)
# Otherwise glibc unmaps each large tensor that is freed, and the next one pays for new pages.
REUSE_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
WARM_UP_TOKENS = 16


def is_installed(name: str, options: argparse.Namespace) -> bool:
    return name == "PyTorch" or bool(options.llama if name == "llama.cpp" else options.unsloth)


def llama_variables(folder: Path) -> dict[str, str]:
    back_end = "avx2" if os.environ.get("HAIRPIN_KERNELS") == "avx2" else "native"
    return {
        "PYTHONPATH": os.pathsep.join(map(str, [folder / "source", folder / "packages"])),
        "LLAMA_CPP_LIB_PATH": str(folder / "native" / "bin"),
        "LD_LIBRARY_PATH": str(folder / back_end / "bin"),
    }


def new_worker(name: str, options: argparse.Namespace) -> Worker:
    if name == "PyTorch":
        return Worker(REUSE_MEMORY)
    if name == "llama.cpp":
        return Worker(llama_variables(options.llama.resolve()))
    variables = {
        "UNSLOTH_FORCE_CPU": "1",
        "UNSLOTH_CPU_COMPILE": "1" if name == "Unsloth-compiled" else "0",
        "UNSLOTH_COMPILE_LOCATION": str(options.cache / "unsloth"),
        "UNSLOTH_CPU_FROZEN_BF16": "0",  # which saves memory, and widens the weights at each use
    }
    return Worker(variables, options.unsloth / "bin" / "python")


@dataclass(frozen=True)
class Peer:
    name: str
    worker: Worker
    job: Job

    def takes(self, workload: Workload) -> bool:
        if self.name == "llama.cpp":
            return not workload.kind.endswith("_step") and workload.bits >= 8
        return workload.bits == 16 and (self.name == "PyTorch" or workload.kind == "lora_step")

    def list_settings(self, model: Record, workload: Workload) -> list[str]:
        if self.name == "PyTorch" and self.job.options.dtype:
            return [self.job.options.dtype]
        settings: list[str] = self.worker.call(
            f"{MODULES[self.name]}.list_settings",
            model=model,
            workload=workload.kind,
            bits=workload.bits,
        )
        return settings

    def measure(self, model: Record, workload: Workload, **request: object) -> Record:
        record: Record = self.worker.call(
            f"{MODULES[self.name]}.measure", model=model, workload=workload.kind, **request
        )
        return record

    def probe(self, model: Record, workload: Workload, threads: int, lora_rank: int) -> str:
        """The fastest setting at a small share of the work. This is also the peer's warm-up."""
        settings = self.list_settings(model, workload)
        # A quarter of the length still shows which attention is the faster.
        tokens = max(workload.tokens // 4, 1) if len(settings) > 1 else WARM_UP_TOKENS
        sizes = {
            # What is compiled is good for one length.
            "sequence_tokens": workload.tokens if self.name == "Unsloth-compiled" else tokens,
            "prompt_tokens": 2,
            "decode_tokens": 4 if n_decoded(workload.kind) == 1 else 1,
            "lora_rank": lora_rank,
            "tries": 3 if len(settings) > 1 else 1,
            "seconds": 0.5,
        }
        rates = {
            each: self.measure(model, workload, threads=threads, sizes=sizes, setting=each)["rate"]
            for each in settings
        }
        place = {"model": model["title"], "workload": workload.name, "side": self.name}
        self.job.results.add("probe", **place, rates=rates)
        return max(settings, key=lambda setting: rates[setting])


@contextmanager
def open_peers(job: Job, names: list[str]) -> Iterator[list[Peer]]:
    with ExitStack() as stack:
        yield [Peer(n, stack.enter_context(new_worker(n, job.options)), job) for n in names]


def training_dtype(job: Job, threads: int) -> str:
    """PyTorch's, for the parts that replay hairpin's training. The first call finds out."""
    if job.options.dtype:
        return str(job.options.dtype)
    if not job.results.select("dtype"):
        name = job.options.model or DEFAULT_MODEL
        model, workload = {"title": name, "source": name}, Workload.parse("lora_step")
        with open_peers(job, ["PyTorch"]) as [peer]:
            job.results.add("dtype", dtype=peer.probe(model, workload, threads, lora_rank=16))
    return str(job.results.select("dtype")[0]["dtype"])
