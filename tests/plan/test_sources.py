"""A new kind of source is this one file."""

from pathlib import Path

import numpy as np
import pytest
from gym import spaces

import ding_ext
from ding_ext import ConfigError
from ding_ext.cli import main
from ding_ext.core.protocols import Task
from ding_ext.evaluation.evaluator import Evaluator
from ding_ext.plan.source import Candidate, Source
from ding_ext.runs.folder import LOCK
from ding_ext.training.logs import LogTrainer

OBS = np.linspace(-1, 1, 64, dtype=np.float32)[:, None]


class Signs(Source, Evaluator):
    """Labelled examples: the right action is whether the observation is above `data.edge`."""

    task = Task(spaces.Box(-1, 1, (1,)), spaces.Discrete(2))

    def __init__(self, request):
        super().__init__(request)
        self.sections, self.labels = {"data": request.data}, (OBS[:, 0] > request.data["edge"]).astype(int)

    def candidates(self):
        def cloning(rate):
            policy = {"type": "cloning", "learn": {"learning_rate": rate}}
            return Candidate(f"rate {rate}", {"max_env_step": 640 * 64, "policy": policy})

        return [cloning(1e-9), cloning(1e-2)]

    def trainer(self, plan, policy, fresh):
        def learn(drawn):
            policy.learn_on_batch({"obs": OBS, "action": self.labels})
            return len(OBS)

        return LogTrainer(policy, learn, (OBS, self.labels), plan.settings.seed)

    def judge(self, plan, baseline=None, episodes=None):
        return self

    def measure(self, policy, seed, allowance=None):
        right = policy.for_evaluation(seed).compute_actions(OBS)[0] == self.labels
        return {"eval_return_mean": float(right.mean()), "episodes": len(OBS)}


@pytest.mark.slow
def test_it_races_trains_resumes_and_serves_with_no_branch_elsewhere():
    result = ding_ext.train({"data": {"type": f"{__name__}:Signs", "edge": 0.5}}, output_dir="r")
    assert result.eval_return_mean > 0.95 and [each["won"] for each in result.race] == [False, True]
    assert ding_ext.train(output_dir="r", overrides={"max_env_step": 42_000}, resume=True).updates > result.updates
    assert [ding_ext.load_policy("r").act([x]) for x in (0.2, 0.8)] == [0, 1]
    Path("r/config.sig").unlink()
    with pytest.raises(ConfigError, match="would import or call data.type"):
        ding_ext.evaluate("r")


COLLECT = ["collect", "random", "--env", "CartPole-v1", "--episodes", "5", "-o", "log.csv"]


def test_a_second_log_does_not_replace_the_first_unasked(capsys):
    assert main(COLLECT) == 0
    first = Path("log.csv").read_bytes()
    assert main(COLLECT) == 2 and "--overwrite" in capsys.readouterr().err
    assert Path("log.csv").read_bytes() == first
    assert main([*COLLECT, "--overwrite"]) == 0 and Path("log.csv").read_bytes() != first


@pytest.mark.slow
def test_a_run_on_a_log_starts_again_after_a_kill_keeps_to_its_budget_and_resumes_on_it(monkeypatch):
    main(COLLECT)
    config = {"data": "log.csv", "max_env_step": 1_500, "policy": {"type": "auto"}}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("ding_ext.training.keeper.write_text", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        ding_ext.train(config, output_dir="r")
    Path("r", LOCK).touch()  # as a killed process leaves it
    assert Path("r/episodes.pt").exists() and not Path("r/config.yaml").exists()
    result = ding_ext.train(config, output_dir="r")
    assert 1_500 <= result.env_steps < 1_500 + 256
    assert ding_ext.train(output_dir="r", resume=True).env_steps == result.env_steps
