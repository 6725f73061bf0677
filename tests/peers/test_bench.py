"""The benchmark at tiny sizes: every side does the same work. No speed is judged here."""

import json
import os
import subprocess
import sys

import pytest
from programs import FIXTURES, ROOT, hairpin, results, run

from bench.peers import rates
from bench.peers.results import Results
from bench.peers.torch_logs import Row, merge

MODEL = FIXTURES / "qwen3"
WORKLOADS = ["prefill:40", "decode_1", "decode_16", "lora_step:40", "lora_step:24", "full_step:40"]


def bench(*arguments):
    command = [sys.executable, "-m", "bench.peers", *arguments]
    variables = os.environ | {"HAIRPIN_KERNELS": "portable"}
    return subprocess.check_output(command, text=True, cwd=ROOT, env=variables)


def conversation(question):
    texts = ["You see a mug 1.", question, "take mug 1", "You take it.", "go to desk 1"]
    roles = ["system", "user", "assistant", "user", "assistant"]
    return {"messages": [{"role": r, "content": t} for r, t in zip(roles, texts, strict=True)]}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """What one round printed, and its measurements."""
    folder = tmp_path_factory.mktemp("bench")
    lines = [conversation(f"Go to shelf {i}.") for i in range(5)]
    # Only the second reply outgrows the context.
    lines[0]["messages"][3]["content"] = "z " * 9000
    (folder / "log.json").write_text(json.dumps(lines))
    output = bench(
        *("--parts", "rates", "step", "logs", "--rounds=1", "--threads=1", "--model", MODEL),
        *("--shapes", MODEL / "config.json", "--cache", folder, "--workloads", *WORKLOADS),
        *("--env=household:easy", "--tasks=2", "--attempts=3", "--turns=3"),
        *("--log", folder / "log.json", "--lines=4", "--batch=2"),
        *("--out", folder / "results.jsonl", "--dtype=fp32"),
    )
    return output, Results.read(folder / "results.jsonl")


def test_each_workload_has_a_ratio(finished):
    output, _ = finished
    rows = {line.split()[0]: line.split() for line in output.splitlines() if line}
    assert all(float(rows[workload][-1]) > 0 for workload in WORKLOADS)


def test_a_shape_has_a_token_for_each_row_of_its_head(finished):
    [checkpoint] = finished[1].path.parent.glob("config-*/checkpoint")
    vocab = json.loads((checkpoint / "tokenizer.json").read_text())["model"]["vocab"]
    n_rows = json.loads((MODEL / "config.json").read_text())["vocab_size"]
    assert sorted(vocab.values()) == list(range(n_rows))


def test_pytorch_takes_the_same_step(finished):
    ours, theirs = finished[1].select("step")
    assert 0 < theirs["logp_error"] < 1e-3
    assert ours["grad_norm"] > 0
    assert theirs["grad_norm"] == pytest.approx(ours["grad_norm"], rel=1e-3)


def test_both_sides_share_tokens_and_hairpin_shares_more(finished):
    ours, theirs = (record["phases"] for record in finished[1].select("step"))
    assert 0 < ours["train"]["backward"] < theirs["train"]["backward"]
    assert 0 < theirs["rollout"]["forward"] < ours["rollout"]["requested"]


def test_pytorch_takes_the_same_update_on_a_log(finished):
    ours, theirs = (record["steps"] for record in finished[1].select("logs"))
    for key in ("loss", "grad_norm"):
        assert theirs[0][key] == pytest.approx(ours[0][key], rel=1e-3)
    # The lines that fit are equally long, and the two of an update share their opening.
    assert ours[0]["backward"] == ours[1]["backward"] < theirs[0]["backward"]
    assert [step["backward"] for step in theirs] == [theirs[0]["backward"]] * 2


def test_a_turn_that_later_prompts_rewrite_gets_its_own_row():
    pairs = [([1], [2]), ([1, 2, 3], [4, 5]), ([1, 2, 3, 5, 6], [7])]
    turns = [{"prompt": prompt, "reply": reply, "n_untrained": 0} for prompt, reply in pairs]
    assert merge(turns) == [Row([1, 2, 3, 5, 6, 7], [5, 1]), Row([1, 2, 3, 4, 5], [3, 4])]


def test_the_results_file_holds_the_whole_report(finished):
    output, measured = finished
    assert bench("--report", measured.path) == output


def test_a_ratio_is_over_the_fastest_peer_round_by_round(tmp_path):
    measured = Results.create(tmp_path / "results.jsonl")
    rounds = {"hairpin": [12, 30, 16, 99], "PyTorch": [7, 7, 7], "llama.cpp": [6, 10, 16]}
    for side, values in rounds.items():
        for rate in values:
            measured.add("rates", model="m", workload="w", side=side, setting="s", rate=rate)
    assert rates.table_row(measured, "m", "w", ["PyTorch", "llama.cpp"])[-1] == "2.00 (1.00-3.00)"


def test_hairpin_takes_only_the_chosen_work():
    chosen = ["bench", MODEL, "threads=1", "--workloads=lora_step,prefill", "--tokens=9"]
    result = hairpin(*chosen, "--tries=2")
    assert result["tries"] == {"prefill": 2, "lora_step": 2}
    assert result["work"]["sequence_tokens"] == 9
    assert hairpin(*chosen, "--seconds=0")["tries"] == {"prefill": 1, "lora_step": 1}
    assert 'not "decode"' in run("hairpin", "bench", "--workloads=decode").stderr
    assert "bench needs 8193" in run("hairpin", *chosen[:4], "--tokens=8192").stderr


@pytest.mark.parametrize(
    ("program", "arguments", "key"),
    [
        ("bench_first_token", [MODEL], "seconds"),
        ("bench_long_episode", [MODEL / "config.json", "120", "100000000"], "seconds"),
        ("bench_products", ["7", "20", "33"], "gflops"),
    ],
)
def test_the_programs_of_growth(program, arguments, key):
    [result] = results(run(f"bench/{program}", *arguments))
    assert result[key] > 0
