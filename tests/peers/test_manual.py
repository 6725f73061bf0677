"""Runs each command of the README and of the users' pages that it lists as the manual.

They run as written, against an installed hairpin. Only the work is made small: the hub's cache
holds a tiny model under the real one's name, and recipes, tasks and minutes are cut down.
"""

import os
import re
import shutil
import subprocess

import pytest
import yaml
from programs import FIXTURES, ROOT

# The commands that can't run here, with what runs them.
ELSEWHERE = {
    "make quickstart": "make test-install",
    "make test": ".ci/run",
    "sudo make install": "make test-install",
    "make install PREFIX=~/.local": "make test-install",
    "make deb": "make test-install",
    "sudo apt install ./build/hairpin_*.deb": "make test-install",
    "hairpin serve runs/quickstart-1": "test_serve.py",
    "make mpi": "make test-hosts",
    "mpirun -n 8 build/hairpin train quickstart --out runs/big": "make test-hosts",
}
# tests/agents/test_tutorial.py follows the first of these. The others are for contributors.
NOT_RUN = {"docs/tutorial.md", "docs/architecture.md", "docs/contributing.md", "docs/testing.md"}
INDEX = (ROOT / "README.md").read_text().split("\n## Manual\n")[1].split("\n## ")[0]
LISTED = re.findall(r"\]\((docs/[\w-]+\.md)\)", INDEX)
PAGES = ["README.md", *(page for page in LISTED if page not in NOT_RUN)]
FIRST = "docs/quickstart.md"


def commands(page):
    """The lines of its sh blocks. No other block may look like commands."""
    text = (ROOT / page).read_text()
    blocks = re.findall(r"^ *```(\w*)\n(.*?)^ *```$", text, re.M | re.S)
    assert 2 * len(blocks) == len(re.findall(r"^ *(?:```|~~~)", text, re.M))
    lines = []
    for language, block in blocks:
        if language == "sh":
            lines += [re.sub(r"\s+# .*", "", line) for line in block.splitlines()]
        else:
            assert language not in ("bash", "shell", "console"), f"{page}: write ```sh"
            assert not re.search(r"^ *(\$|make|(build/)?hairpin) ", block, re.M), f"{page}: {block}"
    return lines


def shrink(path):
    recipe = yaml.safe_load(path.read_text())
    recipe |= {"eval_tasks": min(recipe.get("eval_tasks", 2), 2), "max_turns": 3, "threads": 1}
    if "stages" not in recipe:
        path.write_text(yaml.safe_dump(recipe | {"max_minutes": 0.01}))
        return
    stages = [stage | {"steps": 1, "tasks": 2, "episodes": 2} for stage in recipe.pop("stages")]
    lines = [f"  - {yaml.safe_dump(stage, default_flow_style=True, width=999)}" for stage in stages]
    path.write_text(f"{yaml.safe_dump(recipe)}stages:\n{''.join(lines)}")


def run_page(page, folder, variables):
    script = "\n".join(line for line in commands(page) if line not in ELSEWHERE)
    script = re.sub(r"(--tasks |eval_tasks=)[1-9]\d*", r"\g<1>2", script)
    script = re.sub(r"max_minutes=\d+", "max_minutes=0.01 eval_tasks=2 max_turns=3", script)
    process = subprocess.run(
        ["bash", "-euxo", "pipefail", "-c", script],
        cwd=folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert process.returncode == 0, process.stdout
    return process.stdout


@pytest.fixture(scope="module")
def small(prefix, tmp_path_factory):
    small = shutil.copytree(prefix, tmp_path_factory.mktemp("manual") / "small", symlinks=True)
    for path in small.glob("share/hairpin/recipes/**/*.yaml"):
        shrink(path)
    repository = small / "hub" / "models--HuggingFaceTB--SmolLM2-135M-Instruct"
    shutil.copytree(FIXTURES / "llama", repository / "snapshots" / ("0" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("0" * 40)
    return small


@pytest.fixture(scope="module")
def variables(small):
    return os.environ | {
        "PATH": f"{small / 'bin'}:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": str(next(small.glob("**/pkgconfig"))),
        "HF_HUB_CACHE": str(small / "hub"),
        "HF_HUB_OFFLINE": "1",
    }


@pytest.fixture(scope="module")
def after_quickstart(variables, tmp_path_factory):
    """An empty folder, in which the first page has been followed."""
    folder = tmp_path_factory.mktemp("quickstart")
    run_page(FIRST, folder, variables)
    return folder


def test_quickstart(after_quickstart):
    assert (after_quickstart / "adapter" / "adapter_model.safetensors").exists()


@pytest.mark.parametrize("page", [page for page in PAGES if page != FIRST])
def test_page(page, small, variables, after_quickstart, tmp_path):
    run = "runs/quickstart-1"
    shutil.copytree(after_quickstart / run, tmp_path / run)
    for name in ("examples", "recipes"):
        (tmp_path / name).symlink_to(small / "share" / "hairpin" / name)
    run_page(page, tmp_path, variables)


def test_no_exception_is_stale():
    assert FIRST in PAGES
    assert set(ELSEWHERE) <= {line for page in PAGES for line in commands(page)}


def test_the_index_lists_every_page():
    assert set(LISTED) == {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}


def anchors(page):
    """Those that GitHub makes of its headings."""
    prose = re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)]+)", page.read_text()):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken
