"""Starts other programs' servers, each on a free port of this machine."""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HAIRPIN_BUILD", ROOT / "build"))
LLAMA = Path(os.environ["HAIRPIN_LLAMA"])
DIRECT = build_opener(ProxyHandler({}))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_ready(url):
    try:
        return DIRECT.open(url).status == 200
    except OSError:
        return False


@contextmanager
def running(command, health_url, **options):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as server:
        try:
            while not is_ready(health_url):
                assert server.poll() is None
                time.sleep(0.2)
            yield
        finally:
            server.terminate()  # which lets Ollama end its children


@contextmanager
def llama_server(*arguments, cwd=None):
    """Gives its address."""
    port = free_port()
    command = [LLAMA / "server/bin/llama-server", *arguments]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    with running(command, f"http://127.0.0.1:{port}/health", cwd=cwd):
        yield f"http://127.0.0.1:{port}"


def post(url, **body):
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    try:
        return json.load(DIRECT.open(request))
    except HTTPError as error:
        raise AssertionError(error.read().decode()) from error
