"""In CI, a test that should have run and didn't is a failure."""

import subprocess

import pytest
from programs import ROOT

STRICT = {"HAIRPIN_NO_SKIPS": "1"}


@pytest.mark.parametrize(
    ("reason", "variables", "status"),
    [
        ("this build has no CUDA back end", {}, 0),
        ("this build has no CUDA back end", STRICT, 1),
        ("this CPU can't run the neon kernels", STRICT, 0),
        ("HAIRPIN_DATA is not set", STRICT, 0),
        ("HAIRPIN_DATA is not set", STRICT | {"HAIRPIN_DATA": "data"}, 1),
    ],
)
def test_unexcused_skip_fails(reason, variables, status):
    done = subprocess.run(
        [ROOT / "tools" / "check-skips.sh", "this CPU can't run"],
        input=f"ok 1 /first\nok 2 /second # SKIP {reason}\nok 3 /third\n",
        env=variables | {"PATH": "/usr/bin:/bin"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status
    assert done.stdout.endswith(f"/second: {reason}\n")
