"""The examples in the docs, as written."""

import re
import shlex
import sys
from pathlib import Path

import pytest

import ding_ext
from ding_ext.cli import main
from ding_ext.runs.folder import RunFolder
from docs import make_reference
from tests.toys import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


def run_commands(text):
    for command in text.splitlines():
        assert main(shlex.split(command)[1:]) == 0, command


@pytest.mark.slow
def test_what_users_bring(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    names = "network", "learner", "strategy", "bonus", "env"
    for name, code in zip(names, blocks("extending.md", "python"), strict=True):
        Path(f"my_{name}.py").write_text(code)
    run_commands("".join(blocks("extending.md", "sh")))
    for name in "network", "learner", "ranked", "echo":
        assert RunFolder(f"runs/{name}").read_result()["eval_return_mean"] > 0.9
    strategy = ding_ext.load_policy("runs/ranked").exploration
    assert (type(strategy).__name__, strategy.get_control_param()) == ("Ranked", 0.2)
    run_commands(
        "_ sweep -c runs/learner/config.yaml -o s max_env_step=1024 --seeds 0 --grid policy.softness=1,2 --workers 1"
    )


@pytest.mark.slow
def test_the_tutorial(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    env, use = blocks("tutorial.md", "python")
    Path("greenhouse.py").write_text(env)
    run_commands("".join(blocks("tutorial.md", "sh")))
    assert RunFolder("runs/greenhouse").read_result()["eval_success"] >= 0.9
    exec(use, names := {})
    assert names["cold"] > 4000 > 1000 > names["warm"]


def test_the_reference_is_up_to_date():
    assert make_reference.PAGE.read_text(encoding="utf-8") == make_reference.page(), "python -m docs.make_reference"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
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
    assert names["actions"].shape == (1,)
    assert names["probabilities"] == pytest.approx([0.1, 0, 0.9])


def test_the_yaml_example():
    Path("example.yaml").write_text(blocks("configs.md", "yaml")[0])
    assert ding_ext.train("example.yaml", {"max_env_step": 512}).updates > 0
