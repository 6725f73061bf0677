"""openenv: against the server of the openenv package, and the example of exec:."""

import contextlib
import json
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
from programs import BUILD, FIXTURES, ROOT, hairpin, results, run


@pytest.fixture(scope="module")
def servers():
    """The spec of each, once they are up."""
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        plain, strict = (f"http://127.0.0.1:{each.getsockname()[1]}" for each in listeners)
        descriptors = [each.fileno() for each in listeners]
        script = Path(__file__).with_name("openenv_server.py")
        command = [sys.executable, script, *map(str, descriptors)]
        server = stack.enter_context(subprocess.Popen(command, pass_fds=descriptors))
        stack.callback(server.kill)
        for each in listeners:
            each.close()
        urllib.request.urlopen(f"{plain}/one/health", timeout=300).close()
        specs = {name: f"openenv:{plain}/{name}" for name in ("one", "four", "tools", "quiz")}
        yield specs | {"strict": f"openenv:{strict}/one"}


@pytest.mark.parametrize("server", ["one", "four"])
@pytest.mark.parametrize(
    ("method", "made", "dropped"),
    [("pivotopd", "recoveries", "dropped_replay"), ("agentq", "pairs", "dropped_branches")],
)
def test_trains_by_replay(servers, tmp_path, server, method, made, dropped):
    recipe = tmp_path / "r.yaml"
    settings = {
        "model": str(FIXTURES / "llama"),
        "env": servers[server] + ",expert=advice,show=hint",
        "teacher": "expert",
        "threads": 1,
        "max_turns": 3,
        "eval_tasks": 8,
        "search": {"rollouts": 6, "proposals": 2},
        "stages": [{"method": method, "steps": 1, "tasks": 8}],
    }
    recipe.write_text(json.dumps(settings))
    refused = run("hairpin", "train", recipe, "--out", tmp_path / "refused")
    assert refused.returncode == 2
    assert "replay=true" in refused.stderr

    [stage] = hairpin("train", recipe, "replay=true", "--out", tmp_path / "run")["stages"]
    metrics = stage["history"][0]["metrics"]
    assert metrics[made] > 0
    assert metrics["grad_norm"] > 0
    assert metrics[dropped] == metrics["errors"] == stage["evaluation"]["errors"] == 0


def serve(spec, *requests, task="seed-1"):
    reset = {"op": "reset", "task": task}
    steps = [{"op": "step"} | request for request in requests]
    return results(run("hairpin", "play", spec, "--json", lines=[reset, *steps]))


def test_mapping(servers):
    spec = servers["four"] + ",expert=advice,reset.greeting=Hello"
    actions = ["1", "five", "4"]
    first, low, invalid, right = serve(spec, *({"action": action} for action in actions))
    assert first["observation"] == "hint: Hello\nlegal_actions: [1, 2, 3, 4, 5]"
    assert (first["actions"], first["expert"]) == (["1", "2", "3", "4", "5"], ["3"])
    assert (low["reward"], low["done"]) == (0, False)
    assert "guess: Input should be a valid integer" in invalid["observation"]
    assert (right["reward"], right["success"]) == (1, True)
    assert "unlucky" in serve(spec, {"action": "13"})[1]["error"]


def test_tool_server(servers):
    calls = [{"name": "add", "arguments": {"a": 2, "b": 3}}, {"name": "subtract"}]
    first, called, last = serve(servers["tools"], {"tool_calls": calls}, {"content": "5"})
    [tool] = first["tools"]
    assert tool["function"]["name"] == "add"
    assert tool["function"]["parameters"]["required"] == ["a", "b"]
    result, failure = (message["content"] for message in called["messages"])
    assert result == "5"
    assert "subtract" in failure
    assert last["done"]


@pytest.mark.parametrize(
    ("setting", "counts", "first_test_task"),
    [
        ("", [12, 2, 3], "test-0"),
        (",tasks=10", [10, 2, 3], "test-0"),
        (",splits=train++dev", [11, 1, 2], "dev-0"),
        (",splits=seeds", [800, 100, 100], "seed-109"),
    ],
)
def test_splits_are_the_servers(servers, setting, counts, first_test_task):
    asked = [{"op": "tasks", "split": split} for split in ("train", "validation", "test")]
    lists = results(run("hairpin", "play", servers["quiz"] + setting, "--json", lines=asked))
    assert [len(each["tasks"]) for each in lists] == counts
    assert lists[2]["tasks"][0] == first_test_task


@pytest.mark.parametrize(
    ("setting", "shown"),
    [
        ("", "question: In test, what follows 2?\nunit: none"),
        (",show=metadata.question", "In test, what follows 2?"),
    ],
)
def test_task_in_the_metadata(servers, setting, shown):
    [first] = serve(servers["quiz"] + setting, task="test-2")
    assert first["messages"] == [{"role": "user", "content": shown}]


@pytest.mark.parametrize("number", [3, 4])
def test_success_is_not_guessed(servers, number):
    call = {"tool_calls": [{"name": "submit", "arguments": {"number": number}}]}
    assert 'no "success"' in serve(servers["quiz"], call, task="test-2")[1]["error"]
    for setting in (",success=100", ",success=metadata.won"):
        assert serve(servers["quiz"] + setting, call, task="test-2")[1]["success"] == (number == 3)


def test_session_outlives_pings(servers):
    """The server drops a client that has not answered a ping in 1.5 s."""
    command = [BUILD / "hairpin", "play", servers["strict"], "--task", "seed-1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as player:
        player.stdout.readline()
        time.sleep(2.5)
        assert b"Won after 1" in player.communicate(b"4\n")[0]


def test_check_finds_no_fault(servers):
    assert hairpin("check", servers["one"] + ",expert=advice", "replay=true")["ok"]
    report = hairpin("check", f"exec:{sys.executable} {ROOT / 'examples' / 'guess.py'}")
    assert (report["ok"], report["way_back"], report["warnings"]) == (True, "snapshots", [])
