"""Runs whose teacher, critic or agent is a real llama-server with SmolLM2-360M-Instruct."""

import json
import os
import subprocess

import pytest
from servers import BUILD, LLAMA, llama_server

KEY = "key-of-the-test-server"
RECIPE = """
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: household:easy
max_turns: 4
eval_tasks: 0
search: {critic: teacher, rollouts: 4, proposals: 3}
hosted: {max_tokens: 300, concurrency: 2}
stages: [{method: pivotopd, steps: 2, tasks: 5, group: 1, recovery_turns: 2}]
"""


@pytest.fixture(scope="module")
def url():
    arguments = ["--model", LLAMA / "model.gguf", "--api-key", KEY]
    with llama_server(*arguments, "--parallel", "2", "--ctx-size", "4096") as address:
        yield f"{address}/v1#smollm2,key=OPENAI_API_KEY"


@pytest.fixture
def hairpin(tmp_path):
    (tmp_path / "r.yaml").write_text(RECIPE)

    def run(*arguments, key=KEY, status=0):
        done = subprocess.run(
            [BUILD / "hairpin", *arguments, "--json"],
            cwd=tmp_path,
            env=os.environ | {"OPENAI_API_KEY": key},
            capture_output=True,
            text=True,
        )
        print(done.stderr)
        assert done.returncode == status
        return done.stderr if status else json.loads(done.stdout)

    return run


def total(run, metric):
    return sum(step["metrics"][metric] for step in run["stages"][0]["history"])


def test_pivotopd(url, hairpin):
    run = hairpin("train", "r.yaml", f"teacher={url}")
    assert total(run, "pivots") > 0
    assert total(run, "recovery_turns") > 0
    assert total(run, "updates") > 0
    assert total(run, "hosted_failed") < total(run, "hosted_questions") / 4


def test_agentq(url, hairpin):
    run = hairpin("train", "r.yaml", f"teacher={url}", "stages.0.method=agentq", "stages.0.steps=1")
    assert total(run, "rankings") >= 3
    assert total(run, "unreadable_rankings") == 0


def test_as_the_agent(url, hairpin):
    short = ["max_turns=3", "hosted.max_tokens=40"]
    played = hairpin("eval", url, "--env", "household:easy", "--tasks", "2", "--judge", url, *short)
    assert (played["errors"], played["turns"], played["judge"]["unanswered"]) == (0, 3, 0)
    assert played["hosted"]["tokens"] > 0


def test_wrong_key(url, hairpin):
    assert "status 401" in hairpin("eval", url, "--env", "household", key="wrong", status=1)
