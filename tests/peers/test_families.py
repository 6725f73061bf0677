"""Each family of models scores as in transformers, and one of each kind of block trains as there.
`make test-families` runs the rest, on every shape."""

import pytest
import torch
from programs import peer_log_probs, results, run, run_score

from tools.fixtures import families
from tools.fixtures.checkpoints import N_TOKENS

# Longer than any of the shapes' windows.
MESSAGES = [
    {"role": "user", "content": "You see a mug 1, a pen 3 and a shelf 12. Put the mug there. " * 2},
    {"role": "assistant", "content": "take mug 1 from desk 1"},
]


@pytest.mark.parametrize("name", families.NAMES)
def test_scores(name, tmp_path):
    folder = families.save_checkpoint(name, tmp_path)
    [ours] = results(run_score(folder, [MESSAGES], HAIRPIN_KERNELS="portable"))
    theirs = peer_log_probs(families.load(name, folder, torch.float32), ours["tokens"], N_TOKENS)
    torch.testing.assert_close(torch.tensor(ours["logprobs"]), theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["gemma4", "qwen3_5_moe", "nemotron_h-experts", "lfm2-odd"])
def test_gradient(name, tmp_path):
    families.save_checkpoint(name, tmp_path / name)
    families.record_training(name, "full", tmp_path, n_steps=1)
    case = f"/pytorch/gradient/{name}/full/portable"
    program = "tests/test_engine_pytorch_training"
    process = run(program, "-p", case, HAIRPIN_TEST_FAMILIES=str(tmp_path))
    assert process.returncode == 0 and f"\nok 1 {case}\n" in process.stdout, process.stdout
