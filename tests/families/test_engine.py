"""The engine's own tests, on every shape: against PyTorch's log-probs, gradients and ten steps, and
for what must not change a result."""

import pytest
from programs import run

from tools.fixtures import families


@pytest.fixture(scope="session")
def recorded(base):
    families.record_scores(base.name, base.parent)
    for mode in ("lora", "full"):
        families.record_training(base.name, mode, base.parent)
    return base.parent


@pytest.mark.parametrize("program", ["pytorch_scores", "pytorch_training", "invariance"])
def test_engine(program, base, recorded):
    process = run(f"tests/test_engine_{program}", HAIRPIN_TEST_FAMILIES=str(recorded))
    assert process.returncode == 0, process.stdout + process.stderr
    assert f"/{base.name}/" in process.stdout
