"""Runs hairpin on the examples, with a mock in place of every hosted model."""

import json
import os
import shlex
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HAIRPIN = Path(os.environ.get("HAIRPIN_BUILD", ROOT / "build")) / "hairpin"
TINY_MODEL = ROOT / "tests" / "fixtures" / "llama"

# No package may report to its makers, or fetch anything.
OFFLINE = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_TELEMETRY": "False",
    "DO_NOT_TRACK": "1",
}


class Provider:
    """A provider's server on a free port. `play` makes a message of a request's body."""

    def __init__(self, play):
        self.requests = requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                requests.append((self.path, self.headers))
                answer = play(body)
                if self.path.endswith("/chat/completions"):
                    choice = {"index": 0, "message": answer, "finish_reason": "stop"}
                    answer = {"object": "chat.completion", "created": 0, "choices": [choice]}
                text = json.dumps(answer | {"id": "1", "model": body["model"]}).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(text)))
                self.end_headers()
                self.wfile.write(text)

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        self.url = f"http://127.0.0.1:{self.server.server_port}/v1"


def say(text):
    return {"role": "assistant", "content": text}


def call(name, **arguments):
    return calls([(name, arguments)])


def calls(named):
    functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in named]
    listed = [{"id": f"c{i}", "type": "function", "function": f} for i, f in enumerate(functions)]
    return say(None) | {"tool_calls": listed}


def python(script, *arguments):
    return [sys.executable, str(ROOT / "examples" / script), *arguments]


def run(command, folder, **variables):
    environment = os.environ | OFFLINE | variables
    process = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


class Agent:
    """An example, and hairpin's commands on it. `folder` has its tasks.jsonl."""

    def __init__(self, command, folder, *keys, **variables):
        self.folder, self.variables = folder, variables
        self.keys = [f"env=agent:{shlex.join(command)}", "task_file=tasks.jsonl", *keys]
        self.keys += ["replay=true", "live_episodes=1", "threads=1", "env_timeout_seconds=300"]

    def hairpin(self, *arguments):
        return json.loads(run([HAIRPIN, *arguments, "--json"], self.folder, **self.variables))

    def check(self, model):
        """Plays three tasks, replays each to its reward, and tries a search."""
        recipe = f"model: {model}\neval_tasks: 0\nvalidations: 0\n"
        recipe += "search: {rollouts: 2, proposals: 2, critic: none}\n"
        (self.folder / "r.yaml").write_text(recipe + "stages: [{method: agentq, steps: 1}]\n")
        report = self.hairpin("check", "r.yaml", *self.keys, "--seconds", "600")
        assert report["faults"] == []
        assert report["agent"]["matched"] == report["agent"]["repeated"] == 3
        return report
