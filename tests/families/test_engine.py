"""The engine's own tests, on every shape: against PyTorch's log-probs, gradients and ten steps, and
for what must not change a result."""

import pytest
from programs import BUILD, run

from tools.fixtures import families

EMULATION = BUILD / "tests" / "gpu" / "emulation"
ON_GPU = {
    "HAIRPIN_TEST_KERNELS": "cuda",
    "LD_LIBRARY_PATH": str(EMULATION),
    "CUDA_VISIBLE_DEVICES": "0",
}
needs_gpu = pytest.mark.skipif(not EMULATION.exists(), reason="this build has no CUDA back end")


@pytest.fixture(scope="session")
def recorded(base):
    families.record_scores(base.name, base.parent)
    draws = families.magnifies_rounding(base.name)
    for mode in ("lora", "full"):
        families.record_training(base.name, mode, base.parent, draws=draws)
    return base


def check(base, program, *arguments, **variables):
    process = run(program, *arguments, HAIRPIN_TEST_FAMILIES=str(base.parent), **variables)
    print(process.stdout)
    assert process.returncode == 0, process.stderr
    assert f"/{base.name}/" in process.stdout


@pytest.mark.parametrize("program", ["pytorch_scores", "pytorch_training", "invariance"])
def test_engine(program, recorded):
    check(recorded, f"tests/test_engine_{program}")


@needs_gpu
@pytest.mark.parametrize("case", ["scores /pytorch/tree", "training /pytorch/gradient"])
def test_emulated_gpu(case, recorded):
    program, path = case.split()
    check(recorded, f"tests/test_engine_pytorch_{program}", "-r", path, **ON_GPU)


@needs_gpu
def test_emulated_recurrence(base):
    if not base.name.startswith(("qwen3_5", "lfm2", "nemotron_h")):
        pytest.skip("it has no recurrent layer")
    check(base, "tests/gpu/test_gpu_device", "-r", "/device/recurrence-is-exact", **ON_GPU)
