"""The help desk's agents, in the real frameworks."""

import json
import re
import runpy
import sys
import time

import pytest
from harness import ROOT, TINY_MODEL, Agent, call, python, run, say

TICKETS = runpy.run_path(str(ROOT / "examples" / "helpdesk" / "desk.py"))["TICKETS"]
TEAMS = {"refund": "billing", "invoice": "billing", "track": "shipping", "cancel": "shipping"}
# The calls of a won episode, and how many of those don't simply go on from the last reply.
FRAMEWORKS = {"openai": (2, 0), "langgraph": (2, 0), "smolagents": (2, 1), "anthropic": (2, 0)}


def play_well(body):
    users = " ".join(m["content"] for m in body["messages"] if m["role"] == "user")
    order = re.search(r"#(\d{3})", users)
    [kind] = [k for k, forms in TICKETS.items() if any(f.format(order[0]) in users for f in forms)]
    tools = [tool["function"]["name"] for tool in body["tools"]]
    if kind not in tools:
        return call(f"transfer_to_{TEAMS[kind]}")
    if not any(f"'{kind}'" in str(m) for m in body["messages"] if m["role"] == "assistant"):
        return call(kind, order=int(order[1]))
    return call("final_answer", answer="Done.") if "final_answer" in tools else say("Done.")


def helpdesk(framework, folder, *keys):
    (folder / "tasks.jsonl").write_text(run(python("helpdesk/desk.py"), folder))
    return Agent(python(f"helpdesk/{framework}_agent.py"), folder, *keys)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_good_model_wins_and_is_replayed(framework, host, tmp_path):
    report = helpdesk(framework, tmp_path).check(f"{host(play_well).url}#good")
    assert report["play"]["won"] == 3
    n_calls, n_rewritten = FRAMEWORKS[framework]
    assert (report["agent"]["calls"], report["agent"]["rewritten"]) == (
        3 * n_calls,
        3 * n_rewritten,
    )


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_tiny_model_searches_and_trains(framework, tmp_path):
    keys = ["max_turns=2", "max_reply_tokens=160", "eval_tasks=0", "validations=0"]
    agent = helpdesk(framework, tmp_path, *keys)
    stage = ["stages.0.method=agentq", "stages.0.steps=1", "stages.0.tasks=1", "search.rollouts=3"]
    summary = agent.hairpin("train", f"model={TINY_MODEL}", *agent.keys, *stage, "--out", "run")
    [step] = summary["stages"][0]["history"]
    assert step["metrics"]["errors"] == step["metrics"]["truncated"] == 0
    shown = agent.hairpin("show", "run", "--step", "1", "--episodes", "100")["episodes"]
    assert len(shown) >= 3
    assert all(episode["ending"] != "error" for episode in shown), json.dumps(shown)


def test_streams_outlast_a_slow_model_and_another_gets_its_own_key(host, tmp_path):
    def shout_slowly(body):
        time.sleep(1.5)
        return say(body["messages"][0]["content"].upper())

    other = host(lambda _: say([{"type": "text", "text": "Hi."}]) | {"type": "message"})
    (tmp_path / "tasks.jsonl").write_text('{"id": "word", "split": "test"}\n')
    command = [sys.executable, str(ROOT / "tests" / "agents" / "streaming_agent.py")]
    others = f"other_models={other.url}#other,key=OTHER_KEY"
    agent = Agent(command, tmp_path, others, OTHER_KEY="sk-other-0123456789")
    assert agent.hairpin("eval", f"{host(shout_slowly).url}#slow", *agent.keys)["success"] == 1
    [(path, headers)] = other.requests
    assert (path, headers["x-api-key"]) == ("/v1/messages", "sk-other-0123456789")
    assert headers["anthropic-version"] and "Authorization" not in headers


def test_a_hosted_model_is_blamed(host, tmp_path):
    def review(body):
        tag = re.search(r'"id": "(\w+)"', body["messages"][-1]["content"])[1]
        better = {"content": "", "tool_calls": [{"name": "track", "arguments": '{"order": 1}'}]}
        return say(
            json.dumps({"id": tag, "mistakes": [{"turn": 1, "action": better}], "lesson": ""})
        )

    agent = helpdesk("plain", tmp_path, "search.rollouts=1", "search.critic=none")
    model = f"model={host(lambda _: call('refund', order=0)).url}#careless"
    stage = ["stages.0.method=agentq", "stages.0.steps=1", "stages.0.tasks=2"]
    agent.hairpin("train", model, *agent.keys, *stage, "--out", "run")
    teacher = ["--teacher", f"{host(review).url}#teacher"]
    report = agent.hairpin("blame", "run", "--step", "1", "--replays", "0", *teacher)
    assert report["replayed"] and report["skipped"] == []
    assert {row["pivot"] for row in report["episodes"]} == {1}
