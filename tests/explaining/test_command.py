"""`ding-ext explain` on runs whose policy is known."""

import base64
import re
import runpy
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from gymnasium import spaces

import ding_ext
from ding_ext.cli import main
from ding_ext.explaining import states
from ding_ext.explaining.explanation import Explanation
from ding_ext.policies import Policy
from tests.envs.scripted import Scripted, config_of, trained

pytestmark = pytest.mark.slow
NAMES = ["noise", "<script>$\\frac$\x07", "more noise"]


class Threshold(Policy):
    """Takes action 1 where the second input is above 0.5."""

    def __init__(self, task, settings, seed):
        self.task = task

    def compute_actions(self, obs, state=None):
        return (obs[:, 1] > 0.5).astype(np.int64), {}

    def for_evaluation(self, seed):
        return self


class Counter:
    def reset(self):
        self.steps = 0

    def __call__(self, obs):
        self.steps += 1
        return int(self.steps == 1)


def never(obs):
    return 0


def gamble():
    def reward(env, action):
        return action * (env.obs[1] - 0.5)

    return Scripted(spaces.Box(0, 1, (3,)), observe=lambda rng: rng.random(3, np.float32), reward=reward, length=10)


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(states, "_STEPS", 400)
    monkeypatch.setattr(states, "_WORK", 3000)


def known_run():
    config = config_of(gamble, {"type": f"{__name__}:Threshold"}, obs_names=NAMES)
    ding_ext.train(config | {"baseline": f"{__name__}:never"}, output_dir="r")


def test_the_page_and_the_rule(capsys):
    known_run()
    assert main(["explain", "r", "-o", "out"]) == 0
    page, printed = Path("out/explain.html").read_text(encoding="utf-8"), capsys.readouterr().out
    assert 95 < float(re.search(r"keeps ([\d.]+)%", printed)[1]) <= 100
    assert re.search(r"at 0\.(5|49)\d* or more \(\d+% of decisions\), action is 1 in place of 0", page)
    assert re.findall(r"<tr><td>(.*)</td>\n.*</span>(\d+)%", page) == [
        ("&lt;script&gt;$\\frac$\x07", "100"),
        ("noise", "0"),
        ("more noise", "0"),
    ]
    assert "<script" not in page and "http" not in page
    for picture in re.findall(r'base64,(.*?)"', page):
        assert "<script>$\\frac$" in "".join(ElementTree.fromstring(base64.b64decode(picture)).itertext())
    rule = runpy.run_path("out/rule.py")["rule"]
    assert [rule([1, 0.47, 1]), rule([0, 0.53, 0])] == [0, 1]
    assert ding_ext.compare(["random", "out/rule.py"], env=gamble, episodes=40).results[1].verdict == "better"

    Path("out/rule.py").write_text("mine")
    assert main(["explain", "r", "-o", "out"]) == 2 and Path("out/rule.py").read_text() == "mine"


def test_a_rule_with_memory_is_asked_only_within_its_own_episodes():
    known_run()
    found = Explanation("r", f"{__name__}:Counter", {}, False)
    assert found.theirs.ravel().tolist() == ([1] + [0] * 9) * (len(found.x) // 10)


def test_a_log_is_explained_from_its_own_states_and_in_its_own_terms(capsys):
    rng, rows = np.random.default_rng(0), ["episode,step,obs_heat,obs_shift,action_burner,action_fan"]
    for row, (heat, shift) in enumerate(zip(rng.random(600), rng.choice(["day", "it's night"], 600), strict=True)):
        rows.append(f"{row // 6},{row % 6},{heat:.3f},{shift},{'on' if heat < 0.5 else 'off'},{100 * (shift == 'day')}")
    Path("log.csv").write_text("\n".join(rows))
    ding_ext.train({"data": "log.csv"}, {"max_env_step": 30_000}, "r")
    assert main(["explain", "r"]) == 0 and "NOT played" in capsys.readouterr().out
    rule = runpy.run_path("r/rule.py")["rule"]
    assert [rule([0.2, "day"]), rule([0.8, "it's night"])] == [("on", 100), ("off", 0)]


@pytest.mark.parametrize(("policy", "reason"), [({"model": {"recurrent": True}}, "a memory"), (None, "at random")])
def test_a_policy_that_is_no_function_of_its_observation_gets_the_reason(policy, reason, capsys):
    if policy:
        trained(Scripted, policy)
    else:
        ding_ext.train(config_of(Scripted, {"type": "random"}), output_dir="r")
    assert main(["explain", "r"]) == 2 and reason in capsys.readouterr().err
    assert not Path("r/rule.py").exists()
