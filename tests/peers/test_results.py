"""`make results`, on a tiny model."""

import json
import shutil
from statistics import mean
from xml.etree import ElementTree

import pytest
import yaml
from programs import BUILD, FIXTURES, ROOT

from bench.results import jobs, plot, tables
from bench.results.plan import ARMS, Setup, seed_names, try_name

RUN = ["grpo", "pivotopd"]
KEYS = ["stages.0.budget_tokens=600", "stages.0.tasks=2"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    for path in shutil.copytree(ROOT / "recipes" / "comparison", folder / "recipes").iterdir():
        recipe = yaml.safe_load(path.read_text()) | {"max_turns": 2, "validation_tasks": 2}
        if "model" in recipe:
            recipe["model"] = str(FIXTURES / "llama")
            recipe["stages"][0] |= {"episodes": 1}
        path.write_text(yaml.safe_dump(recipe))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield folder


@pytest.fixture(scope="module")
def setup(folder):
    setup = Setup(BUILD / "hairpin", folder / "recipes", folder / "runs/results", folder, 2, 4)
    jobs.run_all(setup, RUN, KEYS, 2)
    return setup


def test_every_arm_trains(setup):
    jobs.train(setup, "teacher", "teacher", [])
    for arm in set(ARMS) - set(RUN):
        keys = ["stages.0.budget_tokens=1", "stages.0.tasks=1", "stages.0.validations=0"]
        [stage] = jobs.train(setup, arm, arm, keys)["stages"]
        assert stage["method"] == arm.split("-")[0]
        assert len(stage["history"]) == 1


def test_only_seeds_touch_test_tasks(setup):
    for arm in RUN:
        assert {setup.read(try_name(arm, rate))["split"] for rate in ARMS[arm]} == {"validation"}
        for name in seed_names(arm):
            assert setup.read(name)["split"] == "test"
            assert setup.read(name)["settings"]["from"] == "runs/results/warm@0"
            assert setup.read(name)["training"]["computed_tokens"] >= 600


def test_goes_on_where_it_stopped(setup):
    kept, lost = (setup.runs / f"grpo-{seed}.json" for seed in (1, 2))
    written, outcomes = kept.stat().st_mtime_ns, setup.read("grpo-2")["outcomes"]
    lost.unlink()
    setup.path("grpo-2").unlink()
    jobs.run_all(setup, RUN, KEYS, 2)
    assert kept.stat().st_mtime_ns == written
    assert setup.read("grpo-2")["outcomes"] == outcomes


def test_page_and_plot_are_those_of_the_kept_outcomes():
    kept = Setup(BUILD / "hairpin", ROOT, ROOT, ROOT / "results")
    page = (ROOT / "docs" / "results.md").read_text()
    assert tables.fill(kept, page) == page
    picture = (ROOT / "docs" / "results.svg").read_text()
    assert plot.draw(kept) == picture
    arms = tables.list_finished(kept)
    assert len(ElementTree.fromstring(picture).findall("{*}polyline")) == len(arms) > 0
    for arm in arms:
        files = [json.loads(kept.path(name).read_text()) for name in seed_names(arm)]
        won = mean(outcome["success"] for file in files for outcome in file["outcomes"])
        assert f"| `{arm}` | {100 * won:.1f} [" in page
