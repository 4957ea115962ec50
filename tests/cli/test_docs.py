"""The examples in the docs, as written."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import ding_ext
from ding_ext.cli import main
from ding_ext.runs.folder import RunFolder
from docs import make_reference
from tests.toys import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


def run_commands(text):
    for command in text.splitlines():
        assert main(shlex.split(command)[1:]) == 0, command


def save_module(page, name):
    """Writes the example that the page says to save under this name. Returns its length, and the commands after it."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    code, commands = re.search(rf"`{name}\.py`.*?```python\n(.*?)```\s*```sh\n(.*?)```", text, re.DOTALL).groups()
    Path(f"{name}.py").write_text(code)
    return len(code.splitlines()), commands


def train_briefly(name, steps, rollout):
    """An example of problems.md, with a budget in steps so that it repeats. Returns its policy and its result."""
    lines, command = save_module("problems.md", name)
    assert lines <= 30
    quickly = f"max_env_step={steps} env.collector_env_num=32 policy.collect.n_sample={rollout}"
    run_commands(command.replace("max_seconds=60", quickly))
    return ding_ext.load_policy(f"runs/{name}"), RunFolder(f"runs/{name}").read_result()


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.slow
def test_what_users_bring():
    for name in "network", "learner", "strategy", "bonus", "env":
        run_commands(save_module("extending.md", f"my_{name}")[1])
    for name in "network", "learner", "ranked", "echo":
        assert RunFolder(f"runs/{name}").read_result()["eval_return_mean"] > 0.9
    strategy = ding_ext.load_policy("runs/ranked").exploration
    assert (type(strategy).__name__, strategy.get_control_param()) == ("Ranked", 0.2)
    run_commands(
        "_ sweep -c runs/learner/config.yaml -o s max_env_step=1024 --seeds 0 --grid policy.softness=1,2 --workers 1"
    )


@pytest.mark.slow
def test_an_algorithm_from_the_parts_learns():
    lines, command = save_module("extending.md", "my_a2c")
    assert lines < 60
    run_commands(command)
    result = RunFolder("runs/a2c").read_result()
    assert result["eval_return_low"] > 60 > 30 > result["baseline_return_mean"]


@pytest.mark.slow
def test_a_choice_and_an_amount():
    policy, _ = train_briefly("sourcing", steps=3200, rollout=160)
    cheap_and_busy, dear_and_quiet = policy.act([45, 1.1]), policy.act([15, 3.9])
    assert (cheap_and_busy["supplier"], dear_and_quiet["supplier"]) == (1, 0)
    assert cheap_and_busy["amount"] > 35 > 25 > dear_and_quiet["amount"]


@pytest.mark.slow
def test_one_of_a_list():
    policy, _ = train_briefly("dispatch", steps=1024, rollout=128)
    poor, good = [10, 3.5], [45, 1.5]
    for count, place in (1, 0), (3, 0), (3, 2), (8, 5), (20, 7):
        offers = np.float32([good if index == place else poor for index in range(count)])
        assert policy.act({"hours_left": [9], "offers": offers}) == place


@pytest.mark.slow
def test_a_limit():
    policy, result = train_briefly("bakery", steps=5600, rollout=224)
    # Baking nothing would lose 7 * 20 sales, and baking the most would waste 7 * 30 loaves.
    lost = result["limits"]["lost"]
    assert lost["use"] == pytest.approx(10, abs=5)  # the price has not settled in so few steps
    assert result["limits_met"] == (lost["use"] <= lost["bound"])
    assert result["eval_return_mean"] > -30
    assert policy.act([28]) > policy.act([12]) + 8


@pytest.mark.slow
def test_the_tutorial():
    env, use = blocks("tutorial.md", "python")
    Path("greenhouse.py").write_text(env)
    run_commands("".join(blocks("tutorial.md", "sh")))
    assert RunFolder("runs/greenhouse").read_result()["eval_success"] >= 0.9
    exec(use, names := {})
    assert names["cold"] > 4000 > 1000 > names["warm"]
    assert ding_ext.load_policy("runs/greenhouse").act([15, 5]) == pytest.approx(names["cold"], rel=1e-3)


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


def test_the_python_examples():
    names = {}
    for code in blocks("runs.md", "python") + blocks("exploration.md", "python"):
        exec(code, names)
    assert names["action"] in range(12)
    assert names["actions"].shape == (1,)
    assert names["probabilities"] == pytest.approx([0.1, 0, 0.9])


def test_the_yaml_example():
    Path("example.yaml").write_text(blocks("configs.md", "yaml")[0])
    assert ding_ext.train("example.yaml", {"max_env_step": 512}).updates > 0
