"""Every example in the manual, most on a shorter budget. Those on recommenders are in tests/recommenders."""

import csv
import re
import sys
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest

import ding_ext
from ding_ext.runs.folder import RunFolder
from docs import make_reference
from tests.manual import PAGES, blocks, follow, run_command
from tests.toys import ROOT, TINY, arguments

BRIEFLY = " ".join(arguments(TINY))


def result_of(name):
    return RunFolder(f"runs/{name}").read_result()


def train_briefly(section, name, steps, rollout):
    """An example of problems.md, with a budget in steps so that it repeats. Returns its policy."""
    quickly = f"max_env_step={steps} env.collector_env_num=32 policy.collect.n_sample={rollout}"
    follow("problems.md", {"max_seconds=60": quickly}, section)
    assert len(Path(f"{name}.py").read_text().splitlines()) <= 30
    return ding_ext.load_policy(f"runs/{name}")


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_every_example_is_followed_by_a_test():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/*/test_docs.py"))
    for page in PAGES:
        whole = re.search(rf'follow\(\s*"{page.name}"(?![^\n]*section)', tests)
        headings = re.findall(r"^## (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
        by_section = sum(len(blocks(page.name, heading)) for heading in headings if f'"{heading}"' in tests)
        assert whole or by_section == len(blocks(page.name)), page.name


def test_the_install_page_gives_the_recipe_that_make_installs_tests():
    assert follow("install.md") == {}
    recipe = blocks("install.md", "Without CUDA")[0][1]
    assert "--file environment.yml" in recipe and "environment.yml" in (ROOT / ".ci" / "install").read_text()
    python = re.search(r'python_requires="(.*?)"', (ROOT / "setup.py").read_text())[1]
    assert f"- python{python}\n" in (ROOT / "environment.yml").read_text()


@pytest.mark.slow
def test_the_readme():
    follow("README.md", {"max_seconds=60": "max_env_step=300 env.n_evaluator_episode=2 env.max_episode_steps=10"})
    assert result_of("store")["baseline"].startswith("examples.store:reorder") and Path("store.onnx").exists()


@pytest.mark.slow
def test_the_tutorial():
    names = follow("tutorial.md")
    assert result_of("greenhouse")["eval_success"] >= 0.9
    assert names["cold"] > 4000 > 1000 > names["warm"]
    assert ding_ext.load_policy("runs/greenhouse").act([15, 5]) == pytest.approx(names["cold"], rel=1e-3)


@pytest.mark.slow
def test_a_simulator():
    follow("envs.md", {"max_seconds=25": "max_env_step=400 env.max_episode_steps=5"})
    assert result_of("acrobot")["updates"] > 0 and Path("acrobot.mp4").stat().st_size > 1000


@pytest.mark.slow
def test_a_model_that_calls_its_rule():
    names = follow("models.md", {"max_seconds=60": "max_env_step=1000 env.n_evaluator_episode=4"})
    assert result_of("station")["baseline_return_mean"] == pytest.approx(2100, rel=0.2) and names["takings"] >= 0


@pytest.mark.slow
def test_a_rule_to_beat(capsys):
    briefly = "max_env_step=1500 env.n_evaluator_episode=4"
    follow("decisions.md", {"max_seconds=120": briefly, "compare": "compare --episodes 20"})
    result = result_of("shop")
    assert result["gain"] == pytest.approx(result["eval_return_mean"] - result["baseline_return_mean"])
    assert "eval_lost" in result and "the first: difference" in capsys.readouterr().out


@pytest.mark.slow
def test_many_items():
    few = "env.n_evaluator_episode=2 env.max_episode_steps=10"
    shorter = {"max_seconds=10": f"max_env_step=500 {few}", "max_seconds=60": f"max_env_step=300 {few}"}
    follow("items.md", shorter | {"ding-ext eval": "ding-ext eval --episodes 2"})
    assert len(result_of("store")["item_gains"]["gain"]) == 50
    assert ding_ext.load_policy("runs/store").act(np.ones((7, 4))).shape == (7,)


@pytest.mark.slow
def test_a_choice_and_an_amount():
    policy = train_briefly("A hybrid action", "sourcing", steps=3200, rollout=160)
    cheap_and_busy, dear_and_quiet = policy.act([45, 1.1]), policy.act([15, 3.9])
    assert (cheap_and_busy["supplier"], dear_and_quiet["supplier"]) == (1, 0)
    assert cheap_and_busy["amount"] > 35 > 25 > dear_and_quiet["amount"]


@pytest.mark.slow
def test_one_of_a_list():
    policy = train_briefly("One of a list", "dispatch", steps=1024, rollout=128)
    poor, good = [10, 3.5], [45, 1.5]
    for count, place in (1, 0), (3, 0), (3, 2), (8, 5), (20, 7):
        offers = np.float32([good if index == place else poor for index in range(count)])
        assert policy.act({"hours_left": [9], "offers": offers}) == place


@pytest.mark.slow
def test_a_limit():
    policy, result = train_briefly("A limit", "bakery", steps=5600, rollout=224), result_of("bakery")
    # Baking nothing would lose 7 * 20 sales, and baking the most would waste 7 * 30 loaves.
    lost = result["limits"]["lost"]
    assert lost["use"] == pytest.approx(10, abs=5)  # the price has not settled in so few steps
    assert result["limits_met"] is (True if lost["high"] <= 10 else False if lost["low"] > 10 else None)
    assert result["eval_return_mean"] > -30
    assert policy.act([28]) > policy.act([12]) + 8


@pytest.mark.slow
def test_a_plants_history():
    shorter = {
        '"history.csv")': '"history.csv", days=100)',
        "-o shifts.csv": "-o shifts.csv seed=0",
        "-o runs/oven": "-o runs/oven max_env_step=1e5",
        "--episodes 100": "--episodes 10",
        "-o runs/judged": "-o runs/judged max_env_step=4096 env.n_evaluator_episode=4",
        "max_seconds=20": "max_env_step=1024 env.n_evaluator_episode=10",
    }
    (front, back), learned = follow("control-logs.md", shorter)["burners"][0], result_of("oven")
    assert front > back + 15  # the front is cold, with a large load to come
    assert learned["gain"] > 0
    assert result_of("refined")["eval_return_low"] > learned["logged_return_mean"]
    assert result_of("shown")["gain_low"] > 0


@pytest.mark.slow
def test_explaining(monkeypatch):
    monkeypatch.setattr("ding_ext.explaining.states._STEPS", 200)
    monkeypatch.setattr("ding_ext.explaining.states._WORK", 1000)
    briefly = "max_env_step=512 policy.type=batched_ppo policy.collect.n_sample=256 env.n_evaluator_episode=2"
    follow("explaining.md", {"max_seconds=60": briefly, "compare": "compare --episodes 2"})
    assert "due_day_after" in Path("runs/shop/explain.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_serving():
    names = follow("serving.md")
    state, goal = names["obs"].reshape(2, 8)
    assert state[names["action"]] != goal[names["action"]]
    assert names["actions"].tolist() == [names["action"]] and Path("policy.onnx").exists()
    assert [names["act"](names["obs"] - fault, lambda _: "rule") for fault in (0, 9999)] == [names["action"], "rule"]


@pytest.mark.slow
def test_tracking(monkeypatch):
    """With mocks of the two clients, since the real ones would go online."""
    wandb, mlflow = MagicMock(), MagicMock()
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    monkeypatch.setitem(sys.modules, "mlflow", mlflow)
    names = follow("tracking.md", {'{"env.n_bits": 8}': repr(TINY), "env.n_bits=8": BRIEFLY})
    rows = RunFolder(names["result"].run_dir).read_metrics()
    assert len(rows) > 1
    assert [call.args[0] for call in names["run"].log.call_args_list] == rows
    logged = [(call.kwargs["step"], call.args[0]["eval_return_mean"]) for call in mlflow.log_metrics.call_args_list]
    assert logged == [(row["env_steps"], row["eval_return_mean"]) for row in rows]


@pytest.mark.slow
def test_sweeps_searches_and_reports(in_process):
    shorter = {
        "env.n_bits=10 --seeds 0-4": f"{BRIEFLY} --seeds 0 --workers 1",
        "max_env_step=3e4": "max_env_step=256 policy.collect.n_sample=128 env.n_evaluator_episode=2",
        "--trials 20": "--trials 2 --finalists 1 --repeats 1 --workers 1",
    }
    follow("studies.md", shorter)
    with Path("runs/ten/summary.csv").open() as file:
        labels = [row["label"] for row in csv.DictReader(file)]
    assert len(labels) == 3 and "UCB" in labels
    assert len(list(Path("runs/rate/trials").iterdir())) == 2


@pytest.mark.slow
def test_own_parts_learn():
    follow("extending.md")
    for name in "network", "learner", "ranked", "echo":
        assert result_of(name)["eval_return_mean"] > 0.9
    strategy = ding_ext.load_policy("runs/ranked").exploration
    assert (type(strategy).__name__, strategy.get_control_param()) == ("Ranked", 0.2)
    assert len(Path("my_a2c.py").read_text().splitlines()) <= 60
    assert result_of("a2c")["eval_return_low"] > 60 > 30 > result_of("a2c")["baseline_return_mean"]
    grid = "--seeds 0 --grid policy.softness=1,2 --workers 1"  # a real worker, which must find the module
    run_command(f"ding-ext sweep -c runs/learner/config.yaml -o s max_env_step=1024 {grid}")


def test_exploration():
    names = follow("exploration.md", {"env.n_bits=10": BRIEFLY})
    assert names["probabilities"] == pytest.approx([0.1, 0, 0.9])


def test_a_yaml_config():
    follow("configs.md", {"2e4": "512"})
    assert result_of("cartpole")["updates"] > 0
    assert RunFolder("runs/cartpole").read_config()["policy"]["nstep"] == 3


@pytest.mark.slow
def test_an_algorithm_of_di_engine():
    follow("migrating.md", {"max_env_step=2000": "max_env_step=200 policy.learn.update_per_collect=1 -o runs/rainbow"})
    assert result_of("rainbow")["updates"] > 0


def test_the_reference_is_up_to_date():
    assert make_reference.PAGE.read_text(encoding="utf-8") == make_reference.page(), "python -m docs.make_reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
