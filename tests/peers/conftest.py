import os
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from programs import BUILD, ROOT

from tools.fixtures.real_model import MODEL


def pytest_sessionfinish(session):
    """Under HAIRPIN_NO_SKIPS, a skipped test fails the session, as a C test does."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skipped = reporter.stats.get("skipped", [])
    lines = "".join(f"ok 1 {each.nodeid} # SKIP {each.longrepr[2]}\n" for each in skipped)
    if subprocess.run([ROOT / "tools" / "check-skips.sh"], input=lines, text=True).returncode:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def real_model():
    """The folder of SmolLM2-135M-Instruct."""
    return Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """Where this build is installed, by way of DESTDIR."""
    stage = tmp_path_factory.mktemp("stage")
    # Naming the one component spares the manifest of a real installation.
    command = ["cmake", "--install", BUILD, "--prefix", "/opt/x", "--component", "Unspecified"]
    subprocess.run(command, env=os.environ | {"DESTDIR": str(stage)}, check=True)
    return stage / "opt" / "x"
