"""The engine's own tests, on every shape: against PyTorch's log-probs, gradients and ten steps, and
for what must not change a result."""

import pytest
from programs import BUILD, run

from tools.fixtures import families

EMULATION = BUILD / "tests" / "gpu" / "emulation"


def chooses_experts(name):
    """In bf16, rounding sends a few tokens to other experts, in PyTorch too. Which of the two then
    lies nearer to fp32 is chance, so these shapes are compared in fp32 alone."""
    return "num_experts_per_tok" in str(families.shape_of(name)) and name != "mixtral-all-active"


@pytest.fixture(scope="session")
def recorded(base):
    families.record_scores(base.name, base.parent)
    for mode in ("lora", "full"):
        families.record_training(base.name, mode, base.parent)
    return base.parent


@pytest.mark.parametrize("program", ["pytorch_scores", "pytorch_training", "invariance"])
def test_engine(program, base, recorded):
    variables = {"HAIRPIN_TEST_FAMILIES": str(recorded)}
    if program != "invariance" and chooses_experts(base.name):
        variables["HAIRPIN_TEST_KERNELS"] = "portable"
    process = run(f"tests/test_engine_{program}", **variables)
    assert process.returncode == 0, process.stdout + process.stderr
    assert f"/{base.name}/" in process.stdout


@pytest.mark.skipif(not EMULATION.exists(), reason="this build has no CUDA back end")
@pytest.mark.parametrize("case", ["scores /pytorch/tree", "training /pytorch/gradient"])
def test_emulated_gpu(case, base, recorded):
    if chooses_experts(base.name):
        pytest.skip("a GPU computes in bf16")
    program, path = case.split()
    process = run(
        f"tests/test_engine_pytorch_{program}",
        *("-r", path),
        HAIRPIN_TEST_FAMILIES=str(recorded),
        HAIRPIN_TEST_KERNELS="cuda",
        LD_LIBRARY_PATH=str(EMULATION),
        CUDA_VISIBLE_DEVICES="0",
    )
    if base.name == "gemma4-multimodal":
        assert "heads of at most 256 features" in process.stdout + process.stderr
    else:
        assert process.returncode == 0, process.stdout + process.stderr
        assert f"/{base.name}/" in process.stdout
