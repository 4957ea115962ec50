"""The examples in the docs, as written."""

import re
import shlex
import sys
from pathlib import Path

import pytest

import ding_ext
from ding_ext.cli import main
from ding_ext.runs.folder import RunFolder
from tests.toys import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


def test_a_users_own_strategy_and_env(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, code in zip(("my_strategy.py", "my_env.py"), blocks("extending.md", "python"), strict=True):
        Path(name).write_text(code)
    for command in "".join(blocks("extending.md", "sh")).splitlines():
        assert main(shlex.split(command)[1:]) == 0
    assert [RunFolder(f"runs/{name}").read_result()["status"] for name in ("ranked", "echo")] == ["solved"] * 2
    strategy = ding_ext.load_policy("runs/ranked").exploration
    assert (type(strategy).__name__, strategy.get_control_param()) == ("Ranked", 0.2)


def test_the_python_examples():
    names = {}
    for code in blocks("runs.md", "python") + blocks("exploration.md", "python"):
        exec(code, names)
    assert names["actions"].shape == (1,)
    assert names["probabilities"] == pytest.approx([0.1, 0, 0.9])


def test_the_yaml_example():
    Path("example.yaml").write_text(blocks("configs.md", "yaml")[0])
    assert ding_ext.train("example.yaml", {"max_env_step": 512}).updates > 0
