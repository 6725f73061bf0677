"""The share of a training step in which the engine is idle, with a teacher that is slow to answer.

    python3 bench/teacher_wait.py PROGRAM MODEL SECONDS [key=value ...]

The teacher is a server on loopback that takes SECONDS for each answer, and always finds fault with
one turn. The keys go to `hairpin train`, and judge=TEACHER makes it the judge too. The digest shows
whether two programs learnt the same.
"""

import hashlib
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

RECIPE = """
env: household:easy
max_turns: 20
threads: 1
eval_tasks: 0
validations: 0
stages: [{method: pivotq, steps: 1, tasks: 32}]
"""


class Teacher(BaseHTTPRequestHandler):
    seconds = 0.0

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        question = request["messages"][-1]["content"]
        record = json.JSONDecoder().raw_decode(question)[0]
        draw = zlib.crc32(json.dumps(record).encode())
        allowed = record.get("allowed_next", ["look"])
        answer = {
            "id": re.findall(r'"id": "(\w+)"', question)[-1],
            "mistakes": [{"turn": 1 + draw % max(len(record["turns"]), 1), "action": "look"}],
            "lesson": "Look first.",
            "action": allowed[draw % len(allowed)],
            "done": draw % 5 == 0,
        }
        choice = {"finish_reason": "stop", "message": {"content": json.dumps(answer)}}
        time.sleep(self.seconds)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    program, model, seconds, *keys = sys.argv[1:]
    Teacher.seconds = float(seconds)
    ThreadingHTTPServer.request_queue_size = 512
    server = ThreadingHTTPServer(("127.0.0.1", 0), Teacher)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}/v1#slow"
    keys = [key.replace("=TEACHER", f"={address}") for key in keys]
    with tempfile.TemporaryDirectory() as folder:
        recipe, run = Path(folder, "recipe.yaml"), Path(folder, "run")
        recipe.write_text(f"model: {Path(model).resolve()}\nteacher: {address}{RECIPE}")
        command = [program, "train", str(recipe), *keys, "--out", str(run), "--json"]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        weights = sorted(run.glob("checkpoints/stage-0/*.safetensors"))
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in weights)).hexdigest()
    step = json.loads(printed)["stages"][0]["history"][0]
    idle = step["phases"]["other"]
    print(
        f"{step['seconds']:.1f} s a step, of which the engine is idle for {idle:.1f} s "
        f"({idle / step['seconds']:.0%}); {step['metrics']['hosted_questions']:.0f} questions; "
        f"{step['metrics']['updates']:.0f} updates; weights {digest[:12]}"
    )


if __name__ == "__main__":
    main()
