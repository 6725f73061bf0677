import sys
from pathlib import Path

import pytest

from tools.fixtures import families

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS / "peers"), str(TESTS / "server")]  # for programs.py and servers.py


@pytest.fixture(scope="session", params=families.NAMES)
def base(request, tmp_path_factory):
    """The folder of a tiny checkpoint, which is named for its shape and lies alone in its own."""
    return families.save_checkpoint(request.param, tmp_path_factory.mktemp("base") / request.param)
