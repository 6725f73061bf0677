"""This build, installed into a folder that it was not built for."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from programs import FIXTURES, ROOT


def output(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_size(prefix):
    assert sum(path.lstat().st_size for path in prefix.rglob("*")) < 20_000_000


def test_the_library_exports_its_header_and_no_more(prefix):
    [header] = prefix.glob("include/*")
    declared = re.findall(r"^HAIRPIN_API \w+ (\w+)", header.read_text(), re.M)
    [library] = prefix.glob("**/libhairpin.so")
    exported = [
        line.split()[2] for line in output("nm", "-D", "--defined-only", library).splitlines()
    ]
    assert sorted(exported) == sorted(declared) == ["hairpin_main", "hairpin_register"]
    output("cc", "-std=c99", "-pedantic", "-Wall", "-Werror", "-fsyntax-only", header)


def test_a_recipe_finds_its_example_under_an_awkward_prefix(prefix, tmp_path):
    moved = shutil.copytree(prefix, tmp_path / "it's $HOME", symlinks=True)
    (tmp_path / "link").symlink_to(moved / "bin" / "hairpin")
    logs = output(sys.executable, moved / "share/hairpin/examples/refund/make_logs.py")
    (tmp_path / "logs.jsonl").write_text("".join(logs.splitlines(keepends=True)[:2]))
    small = "eval_tasks=0 threads=1 max_turns=1 stages.0.data=logs.jsonl stages.0.held_out=0"
    small += " stages.0.steps=1 stages.1.steps=1 stages.1.tasks=1 stages.1.group=1"
    command = ["./link", "train", "refund", f"model={FIXTURES / 'llama'}", *small.split(), "--json"]
    run = json.loads(output(*command, cwd=tmp_path))
    assert run["stages"][1]["history"][0]["metrics"]["errors"] == 0
    assert (tmp_path / "runs" / "refund-1").is_dir()


def test_the_man_page_has_all_of_the_reference(prefix):
    page = (prefix / "share/man/man1/hairpin.1").read_text().replace("\\-", "-")
    reference = (ROOT / "docs" / "reference.md").read_text()
    names = re.findall(
        r"^(?:- |\| )?`(hairpin [^`]+|--[^`]+|[a-z_.0-9]+(?=` \|))`", reference, re.M
    )
    assert len(names) > 100
    assert [name for name in names if f"\\fB{name}" not in page] == []


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("hairpin tr", ["train"]),
        ("hairpin train qu", ["quickstart", "quiz.yaml"]),
        ("hairpin train quiz.yaml device=cp", ["cpu"]),
        ("hairpin train quiz.yaml lora_r", ["lora_rank=", "nospace"]),
        ("hairpin play alfworld:qu", ["quiz.yaml"]),
        ("hairpin export run --dtype ", ["bf16", "fp32", "q8_0"]),
    ],
)
def test_bash_completes(prefix, tmp_path, line, expected):
    (tmp_path / "quiz.yaml").touch()
    script = """
        compopt() { [[ $* != *nospace ]] || COMPREPLY+=(nospace); }
        . "$0/share/bash-completion/completions/hairpin"
        COMP_LINE=$1 COMP_POINT=${#1} _hairpin "$0/bin/hairpin" "${1##*[ =:]}"
        echo "${COMPREPLY[@]}"
    """
    assert output("bash", "-c", script, prefix, line, cwd=tmp_path).split() == expected
