import json
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
import torch
from gymnasium import spaces
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import ding_ext
from ding_ext.core.errors import ConfigError, RunError
from ding_ext.runs.checkpoints import load_checkpoint
from tests.plan.test_auto import Match
from tests.toys import TINY, ToyEnv, metrics, same_weights, toy_config, weights


@pytest.mark.draws
def test_the_run_folder():
    result = ding_ext.train("bitflip", TINY, "my runs/été $x$")
    folder = Path(result.pop("run_dir"))
    assert json.loads((folder / "result.json").read_text()) == result
    assert (result.format, result.status, result.env_steps, result.versions["di-engine"]) == (
        4,
        "finished",
        400,
        "0.5.3",
    )
    rows = metrics(folder)
    assert [row["env_steps"] for row in rows] == [200, 400]
    assert rows[1].keys() >= {"updates", "train_seconds", "eval_return_mean", "loss", "exploration"}
    assert rows[1]["train_seconds"] < result.train_seconds
    events = EventAccumulator(str(folder / "tb")).Reload().Scalars("eval_return_mean")
    assert [(event.step, event.value) for event in events] == [
        (row["env_steps"], row["eval_return_mean"]) for row in rows
    ]
    assert imageio.imread(folder / "curve.png").shape[:2] == (400, 640)
    assert torch.load(folder / "ckpt" / "last.pt", weights_only=True)["format"] == 4


def test_the_saved_config_and_seed_fix_the_weights_whatever_is_evaluated(tiny_run):
    numpy_state, torch_state = np.random.get_state(), torch.get_rng_state()
    ding_ext.train(tiny_run / "config.yaml", {"eval_every": 24, "env.n_evaluator_episode": 3}, "same")
    ding_ext.train(tiny_run / "config.yaml", {"seed": 1}, "other")
    assert same_weights(weights(tiny_run), weights("same"))
    assert not same_weights(weights(tiny_run), weights("other"))
    np.testing.assert_equal(np.random.get_state(), numpy_state)
    assert torch.equal(torch.get_rng_state(), torch_state)


def test_evaluations_share_their_episodes_and_the_result_uses_fresh_ones():
    result = ding_ext.train("cartpole_ppo", {"policy.type": "random", "max_env_step": 480, "eval_every": 48}, "r")
    (mean,) = {row["eval_return_mean"] for row in metrics("r")}
    assert len({mean, result.eval_return_mean, ding_ext.evaluate("r").eval_return_mean}) == 3
    assert result.best_env_steps == 480


def test_evaluation_plays_the_asked_episodes_without_favouring_short_ones():
    ding_ext.train("cartpole_ppo", {"policy.type": "random", "max_env_step": 16}, "r")
    narrow, wide = (ding_ext.evaluate("r", {"env.evaluator_env_num": count}, episodes=301) for count in (7, 301))
    assert narrow.episodes == wide.episodes == 301
    assert wide.eval_return_mean == wide.eval_episode_length == pytest.approx(narrow.eval_return_mean, abs=3)


def test_a_run_is_never_overwritten(tiny_run):
    before = (tiny_run / "result.json").read_text()
    for folder, message in (
        (tiny_run, "already holds a run"),
        (tiny_run.parent, "not empty"),
        (tiny_run / "result.json", "Cannot use"),
    ):
        with pytest.raises(ConfigError, match=message):
            ding_ext.train("bitflip", TINY, folder)
    assert (tiny_run / "result.json").read_text() == before
    assert ding_ext.train("bitflip", TINY).run_dir != ding_ext.train("bitflip", TINY).run_dir


def test_an_override_that_the_weights_do_not_fit_is_refused(tiny_run):
    with pytest.raises(ConfigError, match="weights do not fit"):
        ding_ext.evaluate(tiny_run, {"env.n_bits": 7})


@pytest.mark.parametrize(
    ("fault", "message", "saved_at"),
    [
        ("raise", "The env failed in step. KeyError: 'the simulator broke'", 4 * 49),
        ("reward", "The env gave a NaN reward", 4 * 49),
        ("observation", "The env gave a NaN observation", 4 * 49),
        ("huge", "The loss is infinite at update", None),
    ],
)
def test_a_failure_names_its_cause_and_keeps_what_was_good(fault, message, saved_at):
    env = {"type": "toy", "fault": fault, "at": 50}
    config = toy_config(env, {"type": "batched_dqn", "collect": {"n_sample": 40}}, 400, eval_every=100)
    with pytest.raises(RunError, match=message):
        ding_ext.train(config, output_dir="r")
    result = json.loads(Path("r/result.json").read_text())
    assert (result["status"], message in result["error"]) == ("failed", True)
    assert all(np.isfinite(array).all() for array in weights("r", "best.pt").values())
    last = Path("r/ckpt/last.pt")
    assert (load_checkpoint(last)["env_steps"] if last.exists() else None) == saved_at


@pytest.mark.parametrize("name", ["video.gif", "my videos/é.mp4"])
@pytest.mark.slow
def test_video(name):
    ding_ext.train("cartpole_ppo", {"policy.type": "random", "max_env_step": 16, "env.n_evaluator_episode": 1}, "r")
    ding_ext.evaluate("r", video=name)
    frames = imageio.imread(name, index=None)
    assert len(frames) > 5
    assert (frames[0] != frames[-1]).any()


def test_a_video_is_cut_where_an_evaluation_is():
    ding_ext.train("pendulum_td3", {"policy.type": "random", "max_env_step": 16, "env.max_eval_steps": 4}, "r")
    ding_ext.evaluate("r", video="video.mp4", episodes=1e0)
    assert len(imageio.imread("video.mp4", index=None)) == 5


def test_video_of_an_env_without_pictures_is_refused(tiny_run):
    with pytest.raises(ConfigError, match="BitFlipEnv does not"):
        ding_ext.evaluate(tiny_run, video="video.gif")
    assert not Path("video.gif").exists()


def test_a_renderer_that_fails_gives_a_message(monkeypatch):
    ding_ext.train(toy_config({"type": "toy"}, {"type": "random"}, 4), output_dir="r")
    monkeypatch.setattr(ToyEnv, "render", lambda *_: 1 / 0)
    with pytest.raises(RunError, match="during the video. ZeroDivisionError"):
        ding_ext.evaluate("r", video="video.gif")


@pytest.mark.parametrize("learner", ["random", "batched_dqn", "batched_ppo"])
def test_a_mask_that_allows_nothing_gives_a_message(learner):
    with pytest.raises(RunError, match="no legal action"):
        ding_ext.train(None, {"policy.type": learner}, env=lambda: Match(spaces.Discrete(2), 0, np.int8([0, 0])))


@pytest.mark.slow
def test_a_policy_from_the_built_in_simulator_evaluates_on_googles():
    ding_ext.train("recsim_slateq", {"max_env_step": 1024, "env.n_evaluator_episode": 2}, "r")
    figures = ding_ext.evaluate("r", {"env.type": "RecSim-v1"})
    assert figures.eval_watch_time == pytest.approx(figures.eval_return_mean)
    assert 0 < figures.eval_click_rate < 1
