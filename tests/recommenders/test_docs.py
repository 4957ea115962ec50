"""The examples of the two pages on recommenders, on shorter budgets."""

import shlex
import sys
from pathlib import Path

import pytest

import ding_ext
from ding_ext.cli import main
from tests.cli.test_docs import blocks
from tests.recommenders.tables import read

pytestmark = pytest.mark.filterwarnings("ignore::ding_ext.core.errors.Notice")


def run(command, *more):
    assert main([*shlex.split(command)[1:], *more]) == 0


@pytest.mark.slow
def test_simulators_of_ones_own_learn(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, code in zip(("my_sim.py", "my_shop.py"), blocks("recommenders.md", "python"), strict=True):
        Path(name).write_text(code)
    train, evaluate, clickbait, own, shop = "".join(blocks("recommenders.md", "sh")).splitlines()
    for command in train, clickbait:
        run(command, "max_env_step=512", "env.n_evaluator_episode=2")
    run(evaluate)
    for command in own, shop:
        envs = "env.collector_env_num=16", "policy.collect.n_sample=16", "env.n_evaluator_episode=64"
        run(command, "max_env_step=6000", "policy.learn.batch_size=128", *envs)
    # Random slates earn 4.1 and 0.17, and the best ones 7.0 and 0.34.
    assert ding_ext.evaluate("runs/own", episodes=100).eval_return_mean > 6
    assert ding_ext.evaluate("runs/shop", episodes=1000).eval_return_mean > 0.25


@pytest.mark.slow
def test_the_way_from_a_shops_file_to_a_served_one():
    make, recommend, serve, _ = blocks("logs.md", "python")
    exec(make.replace("200_000", "20_000"), {})
    for command in blocks("logs.md", "sh")[0].splitlines():
        run(command, *(["policy.learn.batch_size=2048"] if "train" in command else []))
    Path("january.csv").unlink()
    names = {}
    exec(recommend + serve, names)
    assert names["items"][0].tolist() == names["best"]
    assert [item[:3] for item in names["best"]] == ["tea"] * 5 and names["among"][0] == "tea-new"
    run(blocks("logs.md", "sh")[1], "max_env_step=512")


@pytest.mark.slow
def test_the_way_from_a_simulators_log_to_a_policy():
    for command in blocks("logs.md", "sh")[2].replace("3000", "30").splitlines():
        run(command, *(["max_env_step=1024"] if "train --data" in command else []))
    Path("monday.csv").unlink()
    names = {}
    exec(blocks("logs.md", "python")[3], names)
    assert len(set(names["slates"][0])) == 3


def test_the_example_table():
    Path("log.csv").write_text(blocks("logs.md", "csv")[0])
    assert (read("log.csv").slate.tolist(), read("log.csv").reward.tolist()) == ([[2, 1]], [2.5])
