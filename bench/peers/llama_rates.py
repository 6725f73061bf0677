"""llama.cpp at the prefill and decoding of `hairpin bench`, through its C interface."""

import math
import random
import re
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import llama_cpp as llama
from llama_cpp._logger import set_verbose

from bench.peers.job import run_program
from bench.peers.results import Record
from bench.peers.work import Action, Work, n_decoded

CACHE_UNIT = 256  # llama.cpp rounds each sequence's cache up to this
FILE_TYPES = {"f16": llama.LLAMA_FTYPE_MOSTLY_F16, "q8_0": llama.LLAMA_FTYPE_MOSTLY_Q8_0}

set_verbose(False)
warnings.simplefilter("ignore", DeprecationWarning)
llama.llama_backend_init()


class Session:
    """Sequences that share nothing, so each has a cache of its own, which is the faster kind."""

    def __init__(self, model: Any, threads: int, flash: bool, n_sequences: int, length: int):
        options = llama.llama_context_default_params()
        options.n_seq_max = n_sequences
        options.n_ctx = n_sequences * math.ceil(length / CACHE_UNIT) * CACHE_UNIT
        options.n_batch = n_sequences * length
        options.n_threads = options.n_threads_batch = threads
        options.kv_unified = False
        options.swa_full = False  # as in its server
        options.flash_attn_type = (
            llama.LLAMA_FLASH_ATTN_TYPE_ENABLED if flash else llama.LLAMA_FLASH_ATTN_TYPE_DISABLED
        )
        self.context = llama.llama_init_from_model(model, options)
        if not self.context:
            raise RuntimeError("llama.cpp could not make a context")
        self.batch = llama.llama_batch_init(n_sequences * length, 0, 1)
        self.sampler = llama.llama_sampler_chain_init(llama.llama_sampler_chain_default_params())
        llama.llama_sampler_chain_add(self.sampler, llama.llama_sampler_init_dist(1))
        self.vocab = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        self.position = 0

    def close(self) -> None:
        llama.llama_sampler_free(self.sampler)
        llama.llama_batch_free(self.batch)
        llama.llama_free(self.context)

    def forget(self) -> None:
        llama.llama_memory_clear(llama.llama_get_memory(self.context), False)
        self.position = 0

    def random_ids(self, n_sequences: int, n_tokens: int) -> list[list[int]]:
        return [random.choices(range(self.vocab), k=n_tokens) for _ in range(n_sequences)]

    def next_tokens(self, ids: Sequence[Sequence[int]]) -> list[list[int]]:
        """Feeds each sequence as many tokens, and samples one more."""
        batch, n = self.batch, len(ids[0])
        batch.n_tokens = len(ids) * n
        for row in range(batch.n_tokens):
            sequence, offset = divmod(row, n)
            batch.token[row] = ids[sequence][offset]
            batch.pos[row] = self.position + offset
            batch.n_seq_id[row] = 1
            batch.seq_id[row][0] = sequence
            batch.logits[row] = offset == n - 1
        if status := llama.llama_decode(self.context, batch):
            raise RuntimeError(f"llama_decode returned {status}")
        self.position += n
        last_rows = range(n - 1, batch.n_tokens, n)
        return [[llama.llama_sampler_sample(self.sampler, self.context, row)] for row in last_rows]


def prefill(session: Session, work: Work) -> Action:
    ids = session.random_ids(1, work.sequence_tokens)

    def run() -> None:
        session.forget()
        session.next_tokens(ids)

    return run


def decode(session: Session, work: Work, n_sequences: int) -> Action:
    ids = session.next_tokens(session.random_ids(n_sequences, work.prompt_tokens))

    def run() -> None:
        nonlocal ids
        for _ in range(work.decode_tokens):
            ids = session.next_tokens(ids)

    return run


def describe_build() -> str:
    features = re.findall(r"(\w+) = 1", llama.llama_print_system_info().decode())
    return f"from llama-cpp-python {llama.__version__}, {' '.join(features)}"


def gguf_file(model: Record, dtype: str) -> Path:
    """hairpin writes the file in bf16, and llama.cpp makes the others from that. They are kept."""
    path = Path(model["cache"]) / f"{dtype}.gguf"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    if dtype == "bf16":
        run_program("gguf", model["source"], path)
        return path
    options = llama.llama_model_quantize_default_params()
    options.ftype = FILE_TYPES[dtype]
    partial = path.with_suffix(".partial")
    if llama.llama_model_quantize(bytes(gguf_file(model, "bf16")), bytes(partial), options):
        raise RuntimeError(f"llama.cpp could not write {path}")
    return partial.rename(path)


@cache
def load(path: Path) -> Any:
    options = llama.llama_model_default_params()
    options.load_mode = llama.LLAMA_LOAD_MODE_NONE  # a mapped file gets no huge pages
    loaded = llama.llama_model_load_from_file(bytes(path), options)
    if not loaded:
        raise RuntimeError(f"llama.cpp could not load {path}")
    return loaded


def list_settings(model: Record, workload: str, bits: int) -> list[str]:
    dtypes = {16: ["f16", "bf16"], 8: ["q8_0"]}[bits]
    for dtype in dtypes:
        gguf_file(model, dtype)
    return [dtype + flash for dtype in dtypes for flash in ("", "+flash")]


def measure(model: Record, threads: int, sizes: Record, setting: str, workload: str) -> Record:
    dtype, _, flash = setting.partition("+")
    loaded, work = load(gguf_file(model, dtype)), Work(**sizes)
    if n := n_decoded(workload):
        length = work.prompt_tokens + work.tries * work.decode_tokens
        session = Session(loaded, threads, bool(flash), n, length)
        rate = work.rate(workload, decode(session, work, n))
    else:
        session = Session(loaded, threads, bool(flash), 1, work.sequence_tokens)
        rate = work.rate(workload, prefill(session, work))
    session.close()
    return {"build": describe_build(), "rate": rate}
