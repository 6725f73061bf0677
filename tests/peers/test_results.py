"""`make results`, on a tiny model."""

import json
import os
import shutil
from statistics import mean
from xml.etree import ElementTree

import pytest
import yaml
from programs import BUILD, FIXTURES, ROOT

from bench.results import claims, headlines, jobs, plot, probes, tables
from bench.results.plan import ARMS, SEEDS, Setup, seed_names

RUN = ["agentq", "pivotopd", "pivotq-local"]
KEYS = ["max_minutes=1e-6"]  # one step


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    for path in shutil.copytree(ROOT / "recipes" / "comparison", folder / "recipes").iterdir():
        recipe = yaml.safe_load(path.read_text()) | {"max_turns": 2, "validation_tasks": 1}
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
    setup = Setup(BUILD / "hairpin", folder / "recipes", folder / "runs/results", folder, 4, 2)
    jobs.run_all(setup, RUN, SEEDS, KEYS, 2)
    return setup


def test_every_arm_trains(setup):
    for arm in set(ARMS) - set(RUN):
        summary = jobs.train(setup, jobs.Run(arm, arm, [*KEYS, "validations=0"]))
        assert summary["stages"][-1]["method"] == arm.split("-")[0]
        assert len(summary["stages"][-1]["history"]) == 1


def test_outcomes_are_of_test_tasks_and_curves_of_validation(setup):
    for arm in RUN:
        for name in seed_names(arm):
            kept = setup.read(name)
            assert (kept["split"], kept["tasks"]) == ("test", 4)
            assert kept["curve"][0][:2] == [0, 0]
            assert 0 < kept["curve"][-1][0] <= kept["training"]["computed_tokens"]


@pytest.mark.parametrize(("distance", "is_fair"), [(13, True), (14, False), (-1, False)])
def test_recovery_needs_turns_to_spare(distance, is_fair):
    assert probes.leaves_time({"pivot": 3, "distance": [5, distance]}, 20) == is_fair


def test_claims_are_judged_once_their_runs_and_probes_are_there(setup):
    def list_judged():
        return [row[0] for row in claims.list_rows(setup) if row[2:] != claims.NOT_RUN]

    taught = "Ours: a student can pass its teacher"
    assert list_judged() == [taught]
    jobs.probe_all(setup, ["agentq"], SEEDS, 2)
    assert list_judged() == ["Search adds to training", "And more than plain tries would", taught]
    assert len(setup.read("free-agentq-1")["outcomes"]) == setup.probe_tasks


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
    jobs.run_all(setup, RUN, SEEDS, KEYS, 2)
    assert kept.stat().st_mtime_ns == written
    assert setup.read("agentq-2")["outcomes"] == outcomes


def test_page_and_plot_are_those_of_the_kept_outcomes():
    kept = Setup(BUILD / "hairpin", ROOT, ROOT, ROOT / "results")
    page = (ROOT / "docs" / "results.md").read_text()
    assert tables.fill(kept, page) == page
    picture = (ROOT / "docs" / "results.svg").read_text()
    assert plot.draw(kept) == picture
    arms = tables.list_begun(kept)
    assert len(ElementTree.fromstring(picture).findall("{*}polyline")) > len(arms) > 0
    for arm in arms:
        files = [json.loads(kept.path(name).read_text()) for name in kept.list_kept(arm)]
        won = mean(outcome["success"] for file in files for outcome in file["outcomes"])
        assert f"| `{arm}` | {ARMS[arm]} | {100 * won:.1f} [" in page


def test_every_type_of_task_weighs_the_same():
    seen = {"outcomes": [{"kind": "a", "success": True}] * 3 + [{"kind": "b", "success": True}]}
    unseen = {"outcomes": [{"kind": "b", "success": False}]}
    assert headlines.mean_over_kinds([seen, unseen]) == 0.75


@pytest.mark.skipif("HAIRPIN_DATA" not in os.environ, reason="HAIRPIN_DATA is not set")
def test_a_headline_keeps_a_whole_split_and_not_the_path_of_its_files(setup):
    files = f"{os.environ['HAIRPIN_DATA']}/webshop"
    recipe = yaml.safe_load((ROOT / "recipes" / "webshop-best.yaml").read_text())
    recipe |= {"model": str(FIXTURES / "llama"), "max_turns": 1, "max_reply_tokens": 1}
    stage = recipe["stages"][0] | {"episodes": 1, "steps": 1, "validations": 1}
    recipe |= {"validation_tasks": 1, "stages": [stage]}
    (setup.recipes.parent / "webshop-best.yaml").write_text(yaml.safe_dump(recipe))
    headlines.run(setup, "webshop", files)
    kept = setup.read("webshop-best")
    assert (kept["split"], kept["tasks"]) == ("test", 500)
    assert kept["env"].endswith(",pages=short,results=3,values=3")
    assert files not in json.dumps(kept)
