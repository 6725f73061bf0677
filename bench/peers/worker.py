"""The process in which a peer is measured. Each line of input calls a function, and gets a line."""

import importlib
import json
import os
import resource
import sys


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def serve() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # for what the libraries print
    for line in sys.stdin:
        function, arguments = json.loads(line)
        module, name = function.split(".")
        answer = getattr(importlib.import_module(f"bench.peers.{module}"), name)(**arguments)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve()
