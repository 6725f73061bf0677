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
    variables = {"HAIRPIN_TEST_FAMILIES": str(recorded)}
    # In bf16, rounding sends a few tokens to other experts, in PyTorch too. Which of the two then
    # lies nearer to fp32 is chance, so experts are compared in fp32 alone.
    if program != "invariance" and "num_experts_per_tok" in str(families.shape_of(base.name)):
        variables["HAIRPIN_TEST_KERNELS"] = "portable"
    process = run(f"tests/test_engine_{program}", **variables)
    assert process.returncode == 0, process.stdout + process.stderr
    assert f"/{base.name}/" in process.stdout
