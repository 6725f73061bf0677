"""Two harnesses that others wrote, played from their own ground truth and by a model that only
talks. Their scoring must tell the two apart."""

import ast
import json
import os
import sys
import tarfile
from pathlib import Path

import pytest
from harness import OFFLINE, Agent, calls, python, run, say


@pytest.fixture(scope="module")
def tau_source(tmp_path_factory):
    archive = Path(os.environ.get("HAIRPIN_DATA", ""), "tau-bench", "source.tar.xz")
    if not archive.exists():
        pytest.skip("HAIRPIN_DATA has no tau-bench/source.tar.xz")
    folder = tmp_path_factory.mktemp("tau")
    with tarfile.open(archive) as source:
        source.extractall(folder, filter="data")
    return str(folder)


def tau_agent(source, folder, *arguments):
    script = python("benchmarks/tau_bench_agent.py")
    (folder / "tasks.jsonl").write_text(run([*script, "--tasks"], folder, PYTHONPATH=source))
    return Agent([*script, *arguments], folder, PYTHONPATH=source)


def tau_player(source):
    os.environ.update(OFFLINE)
    sys.path.insert(0, source)
    from tau_bench.envs.retail.tasks_train import TASKS_TRAIN

    def play(body):
        messages = body["messages"]
        task = next(t for t in TASKS_TRAIN if messages[1]["content"].endswith(t.instruction))
        if len(messages) == 2:
            return say("Shall I go ahead?")
        left = task.actions[sum(m["role"] == "tool" for m in messages) :]
        return (
            calls([(left[0].name, left[0].kwargs)]) if left else say(" ".join(task.outputs) + ".")
        )

    return play


def test_tau_bench(tau_source, host, tmp_path):
    agent = tau_agent(tau_source, tmp_path)
    assert agent.check(f"{host(tau_player(tau_source)).url}#good")["play"]["won"] == 3
    play = agent.check(f"{host(lambda _: say('Sorry.')).url}#idle")["play"]
    assert (play["ended"], play["won"]) == (3, 0)


def test_tau_bench_replays_a_customer_that_never_repeats_itself(tau_source, host, tmp_path):
    def be_customer(body):
        instruction = body["messages"][0]["content"].partition("Instruction: ")[2].split("\n")[0]
        said = body["messages"][-1]["content"]
        words = "la " * len(customer.requests)
        return say(words + instruction if "?" in said else "###STOP###")

    customer = host(be_customer)
    agent = tau_agent(tau_source, tmp_path, "--customer", "gpt-4o-mini")
    agent.keys.append(f"other_models={customer.url}#gpt-4o-mini")
    report = agent.check(f"{host(tau_player(tau_source)).url}#good")
    assert report["play"]["won"] == 3
    assert report["agent"]["models"] == ["gpt-4o"]
    assert report["agent"]["other_calls"] == 3 * 4  # it opens twice, agrees and leaves


def bfcl_player(folder):
    os.environ["BFCL_PROJECT_ROOT"] = str(folder)
    from bfcl_eval.utils import load_dataset_entry, load_ground_truth_entry

    entries = load_dataset_entry("multi_turn_base")
    truths = {e["id"]: e["ground_truth"] for e in load_ground_truth_entry("multi_turn_base")}

    def read_call(text, tools):
        node = ast.parse(text, mode="eval").body
        names = tools[node.func.id]["parameters"]["properties"]
        values = dict(zip(names, node.args, strict=False)) | {k.arg: k.value for k in node.keywords}
        return node.func.id, {name: ast.literal_eval(value) for name, value in values.items()}

    def play(body):
        asked = [m["content"] for m in body["messages"] if m["role"] == "user"]
        entry = next(e for e in entries if e["question"][0][0]["content"] == asked[0])
        truth = truths[entry["id"]][len(asked) - 1]
        if body["messages"][-1]["role"] != "user" or not truth:
            return say("Done.")
        tools = {tool["function"]["name"]: tool["function"] for tool in body["tools"]}
        return calls([read_call(text, tools) for text in truth])

    return play


def test_bfcl_trading_logs_hold_no_test_task(host, tmp_path):
    script, root = python("benchmarks/bfcl_trading.py"), {"BFCL_PROJECT_ROOT": str(tmp_path)}
    tasks = [json.loads(line) for line in run([*script, "--tasks"], tmp_path, **root).splitlines()]
    unused = {"OPENAI_BASE_URL": host(lambda _: say("")).url}
    logs = run([*script, "--logs"], tmp_path, **root, **unused).splitlines()
    os.environ.update(root)
    from bfcl_eval.utils import load_dataset_entry

    openings = {e["id"]: e["question"][0][0] for e in load_dataset_entry("multi_turn_base")}
    trained = [openings[task["id"]] for task in tasks if task["split"] == "train"]
    assert [json.loads(line)["messages"][0] for line in logs] == trained
    assert (len(tasks), len(trained)) == (47, 32)


def test_bfcl(host, tmp_path):
    script, root = python("benchmarks/bfcl_agent.py"), {"BFCL_PROJECT_ROOT": str(tmp_path)}
    (tmp_path / "tasks.jsonl").write_text(run([*script, "--tasks"], tmp_path, **root))
    agent = Agent(script, tmp_path, **root)
    assert agent.check(f"{host(bfcl_player(tmp_path)).url}#good")["play"]["won"] == 3
    play = agent.check(f"{host(lambda _: say('Sorry.')).url}#idle")["play"]
    assert (play["ended"], play["won"]) == (3, 0)
