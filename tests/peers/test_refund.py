"""examples/refund/README.md, with a tiny model in place of the real one."""

import json
import re
import subprocess
import sys

from programs import FIXTURES, ROOT, hairpin
from test_serve import serving

REFUND = ROOT / "examples" / "refund"
ENV = f"exec:{sys.executable} {REFUND / 'environment.py'}"


def python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=REFUND, capture_output=True, text=True, check=True).stdout


def test_the_rule_wins_where_the_logs_do_not():
    script = """
from shop import SPLITS, Desk
for customer in SPLITS["test"]:
    desk = Desk.open(customer)
    for _ in range(8):
        if not desk.done:
            desk.respond(desk.best_reply())
    print(desk.success)
"""
    assert python("-c", script).split() == ["True"] * 200
    logs = [json.loads(line)["messages"] for line in python("make_logs.py").splitlines()]
    assert len(logs) == 500
    assert 100 < sum(messages[-1]["content"] != "Bye." for messages in logs) < 250


def test_from_logs_to_a_tool_loop(tmp_path):
    logs = tmp_path / "logs.jsonl"
    logs.write_text(python("make_logs.py"))
    run = hairpin(
        "train",
        ROOT / "recipes" / "refund.yaml",
        *f"model={FIXTURES / 'llama'} eval_tasks=2 threads=1 stages.0.data={logs}".split(),
        *["stages.0.steps=1", "stages.0.held_out=0.01", "stages.1.steps=1", "stages.1.tasks=2"],
        f"env={ENV}",
        "--out",
        tmp_path / "run",
    )
    assert run["stages"][0]["history"][0]["metrics"]["held_out_loss"] > 0
    step = run["stages"][1]["history"][0]["metrics"]
    assert (step["errors"], step["success"]) == (0, 0)
    assert 2 <= step["pivots"] <= 6  # each of the two losses is repaired one to three times
    with serving(tmp_path / "run", key="") as client:
        printed = python("tool_loop.py", str(client.base_url), "2")
    assert re.fullmatch(r"0 of 2 customers .*\n", printed)
