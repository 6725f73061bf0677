"""Published shapes at their real size, with random weights. These are the ones that take seconds.
For all, which need 18 GB: build/tests/test_engine_invariance -m thorough -p /published"""

import pytest
from programs import run


@pytest.mark.parametrize("name", ["gemma-3-270m", "lfm2-350m", "qwen3.5-0.8b"])
def test_real_size(name):
    process = run("tests/test_engine_invariance", "-m", "thorough", "-p", f"/published/{name}")
    assert process.returncode == 0 and "\nok 1 " in process.stdout, process.stdout + process.stderr
