"""The refund agent, exported to GGUF, plays the shop's test customers in llama-server."""

import os
import sys

import pytest
from exports import Export, run
from servers import ROOT, llama_server, post
from test_gguf_llama import served_ids

sys.path.insert(0, str(ROOT / "examples" / "refund"))
from shop import SPLITS, TOOLS, Desk

TRAINED = os.environ.get("HAIRPIN_REFUND_RUN")
N_CUSTOMERS = 100


def serve(url, customer, chats):
    """As tool_loop.py does. Adds each request to `chats`, and returns whether the rule was kept."""
    desk = Desk.open(customer)
    messages = desk.first_messages()
    for _ in range(8):
        chats.append({"messages": list(messages), "tools": TOOLS})
        completion = post(f"{url}/v1/chat/completions", **chats[-1], max_tokens=64, seed=customer)
        reply = completion["choices"][0]["message"]
        messages += [reply, *desk.respond(reply)]
        if desk.done:
            break
    return desk.success


@pytest.mark.skipif(not TRAINED, reason="HAIRPIN_REFUND_RUN is not set")
def test_same_prompts_and_success(tmp_path):
    options = ["--tasks", str(N_CUSTOMERS), "threads=1", "--json"]
    [ours] = run("hairpin", "eval", TRAINED, *options, kernels="")
    export = Export(TRAINED, tmp_path / "out", "q8_0")
    chats = []
    arguments = [*export.command("llama-server"), "--threads", "1", "--parallel", "1"]
    with llama_server(*arguments, cwd=export.folder) as url:
        wins = sum(serve(url, customer, chats) for customer in SPLITS["test"][:N_CUSTOMERS])
        for chat in chats[:12]:
            assert served_ids(url, chat) == export.prompt_ids(chat)
    low, high = ours["interval"]
    print(f"hairpin {ours['success']} [{low}, {high}], llama-server {wins} of {N_CUSTOMERS}")
    assert low <= wins / N_CUSTOMERS <= high
