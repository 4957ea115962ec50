"""The shape of the source, beyond the layers that import-linter holds."""

import ast
import graphlib

import pytest

from ding_ext.policies.dqn import DQNPolicy
from ding_ext.policies.ppo import PPOPolicy
from ding_ext.policies.sac import SACPolicy
from ding_ext.policies.td3 import TD3Policy
from tests.toys import ROOT


@pytest.mark.parametrize("learner", [DQNPolicy, PPOPolicy, SACPolicy, TD3Policy])
def test_a_learner_is_read_in_four_classes_at_most(learner):
    assert sum(cls.__module__.startswith("ding_ext") for cls in learner.__mro__) <= 4


def test_no_modules_import_each_other():
    """Imports within functions count too."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "ding_ext").rglob("*.py")
    }
    imports = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module in paths:
                inner = [f"{node.module}.{alias.name}" for alias in node.names]
                imports[name] |= {each if each in paths else node.module for each in inner}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(paths)
