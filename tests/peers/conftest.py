import os
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from programs import BUILD

from tools.fixtures.real_model import MODEL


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
