"""`make results`, on a tiny model."""

import json
import os
import shutil
from statistics import mean
from xml.etree import ElementTree

import pytest
import yaml
from programs import BUILD, FIXTURES, ROOT

from bench.results import claims, headlines, jobs, plot, tables
from bench.results.plan import ARMS, RATES, Setup, best_rate, seed_names, try_name

RUN = ["agentq", "pivotopd", "pivotopd-wrong"]
KEYS = ["stages.0.budget_tokens=600", "stages.0.tasks=2"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    for path in shutil.copytree(ROOT / "recipes" / "comparison", folder / "recipes").iterdir():
        recipe = yaml.safe_load(path.read_text()) | {"max_turns": 2, "validation_tasks": 2}
        if "model" in recipe:
            recipe["model"] = str(FIXTURES / "llama")
            recipe["stages"][0] |= {"episodes": 1}
        if recipe["eval_tasks"]:
            recipe["eval_tasks"] = 4
        path.write_text(yaml.safe_dump(recipe))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield folder


@pytest.fixture(scope="module")
def setup(folder):
    setup = Setup(BUILD / "hairpin", folder / "recipes", folder / "runs/results", folder, 2, 4, 2)
    jobs.run_all(setup, RUN, KEYS, 2)
    return setup


def test_every_arm_trains(setup):
    keys = ["stages.0.budget_tokens=1", "stages.0.tasks=1", "stages.0.validations=0"]
    jobs.train(setup, jobs.Run("sft-2", "sft", keys))
    for arm in set(ARMS) - set(RUN):
        [stage] = jobs.train(setup, jobs.Run(arm, arm, keys))["stages"]
        assert stage["method"] == arm.split("-")[0]
        assert len(stage["history"]) == 1


def test_only_seeds_touch_test_tasks(setup):
    for arm in set(RUN) & set(RATES):
        assert {setup.read(try_name(arm, rate))["split"] for rate in RATES[arm]} == {"validation"}
    for arm in RUN:
        for name in seed_names(arm):
            assert setup.read(name)["split"] == "test"
            assert setup.read(name)["settings"]["from"] == "runs/results/warm@0"
            assert setup.read(name)["training"]["computed_tokens"] >= 600


def test_a_variant_keeps_its_methods_rate(setup):
    assert not list(setup.outcomes.glob("try-pivotopd-wrong-*"))
    for name in seed_names("pivotopd-wrong"):
        rate = setup.read(name)["settings"]["stages.0.lr"]
        assert float(rate) == float(best_rate(setup, "pivotopd"))


def test_claims_are_judged_once_their_runs_and_probes_are_there(setup):
    def list_judged():
        return [row[0] for row in claims.list_rows(setup) if row[2:] != claims.NOT_RUN]

    assert list_judged() == []
    jobs.probe_all(setup, RUN, 2)
    assert list_judged() == [
        "Training raises the recovery rate",
        "Search adds to training",
        "And more than plain tries would",
    ]


@pytest.mark.parametrize(
    ("favoured", "other", "verdict"),
    [(90, 10, "Holds"), (10, 90, "Fails"), (51, 50, claims.UNTOLD)],
)
def test_a_verdict_needs_a_clear_gain(setup, favoured, other, verdict):
    def win(n_tasks, arm):
        outcomes = [{"task": str(i), "success": i < n_tasks} for i in range(100)]
        return [setup.read(name) | {"outcomes": outcomes} for name in seed_names(arm)]

    points, said = claims.judge(setup, win(favoured, "pivotopd"), win(other, "agentq"))
    assert (float(points.split()[0]), said) == (favoured - other, verdict)


def test_goes_on_where_it_stopped(setup):
    kept, lost = (setup.runs / f"agentq-{seed}.json" for seed in (1, 2))
    written, outcomes = kept.stat().st_mtime_ns, setup.read("agentq-2")["outcomes"]
    lost.unlink()
    setup.path("agentq-2").unlink()
    jobs.run_all(setup, RUN, KEYS, 2)
    assert kept.stat().st_mtime_ns == written
    assert setup.read("agentq-2")["outcomes"] == outcomes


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


def test_every_type_of_task_weighs_the_same():
    seen = {"outcomes": [{"kind": "a", "success": True}] * 3 + [{"kind": "b", "success": True}]}
    unseen = {"outcomes": [{"kind": "b", "success": False}]}
    assert headlines.mean_over_kinds([seen, unseen]) == 0.75


@pytest.mark.skipif("HAIRPIN_DATA" not in os.environ, reason="HAIRPIN_DATA is not set")
def test_a_headline_keeps_a_whole_split_and_not_the_path_of_its_files(setup):
    files = f"{os.environ['HAIRPIN_DATA']}/webshop"
    recipe = yaml.safe_load((ROOT / "recipes" / "webshop-best.yaml").read_text())
    recipe |= {"model": str(FIXTURES / "llama"), "max_turns": 1, "max_reply_tokens": 1}
    recipe |= {"validation_tasks": 1, "stages": [recipe["stages"][0] | {"episodes": 1, "steps": 1}]}
    (setup.recipes.parent / "webshop-best.yaml").write_text(yaml.safe_dump(recipe))
    headlines.run(setup, "webshop", files)
    kept = setup.read("webshop-best")
    assert (kept["split"], kept["tasks"]) == ("test", 500)
    assert kept["env"] == "webshop:PATH,pages=short,results=3,values=3"
    assert files not in json.dumps(kept)
