"""docs/tutorial.md, with a tiny model in place of the real one."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from harness import HAIRPIN, OFFLINE, ROOT, TINY_MODEL

SMALL = f"model={TINY_MODEL} threads=1 live_episodes=1 max_reply_tokens=160 env_timeout_seconds=300"
BRIEF = "eval_tasks=2 validations=0 search.rollouts=2 stages.0.method=agentq stages.0.steps=1"


def test_from_a_program_to_serving_it(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    page = (ROOT / "docs" / "tutorial.md").read_text()
    lines = "".join(re.findall(r"^```sh\n(.*?)^```$", page, re.M | re.S)).splitlines()
    install, tickets, check, train, *reviews, serve, export, play = [
        re.sub(r"\s+# .*", "", line).replace("build/hairpin", str(HAIRPIN)) for line in lines
    ]
    assert install == "pip install openai-agents"
    variables = os.environ | OFFLINE
    variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"

    def shell(line):
        done = subprocess.run(
            ["bash", "-ec", line], cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    shell(tickets)
    shell(f"{check} {SMALL}")
    shell(f"{train} {SMALL} {BRIEF} stages.0.tasks=2")
    for line in reviews:
        shell(line)
    command = serve.removesuffix(" &").replace("8000", "0 --json threads=1").split()
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            assert "http://127.0.0.1:8000/v1" in export
            printed = shell(f"{export.replace('http://127.0.0.1:8000/v1', url)}\n{play}")
        finally:
            server.kill()
    assert json.loads(printed)["reward"] in (0, 1)
