import contextlib
from pathlib import Path

import pytest

import ding_ext
from ding_ext import ConfigError, RunError
from ding_ext.cli import main
from ding_ext.runs.checkpoints import load_checkpoint
from ding_ext.runs.folder import RunFolder
from tests.toys import TINY, arguments, toy_config


def resume(folder, **overrides):
    return ding_ext.train(overrides=overrides, output_dir=folder, resume=True)


def test_a_resume_without_last_pt_leaves_the_best_weights(tiny_run):
    folder = RunFolder(tiny_run)
    best = folder.best.read_bytes()
    folder.last.unlink()
    folder.result.unlink()
    with pytest.raises(RunError, match="last.pt is missing.*init_from="):
        resume(tiny_run)
    assert folder.best.read_bytes() == best


def test_neither_an_edit_nor_an_override_may_change_what_the_weights_mean(tiny_run):
    with pytest.raises(ConfigError, match="trained with policy.model.activation='relu'"):
        ding_ext.evaluate(tiny_run, {"policy.model.activation": "tanh"})
    config = tiny_run / "config.yaml"
    config.write_text(config.read_text().replace("max_env_step: 400", "max_env_step: 480"))
    assert resume(tiny_run).env_steps == 480
    config.write_text(config.read_text().replace("relu", "tanh"))
    for attempt in resume, ding_ext.evaluate:
        with pytest.raises(ConfigError, match="policy.model.activation.*'relu'"):
            attempt(tiny_run)


def test_the_best_score_is_measured_again_when_evaluations_change():
    env = {"type": "toy", "constant": True, "max_eval_steps": 9, "length": 5}
    ding_ext.train(toy_config(env, {"type": "random"}, 8), output_dir="r")
    assert load_checkpoint(Path("r/ckpt/best.pt"))["eval_return_mean"] == 5
    resume("r", max_env_step=16, **{"env.max_eval_steps": 2})
    best = load_checkpoint(Path("r/ckpt/best.pt"))
    assert (best["env_steps"], best.get("eval_return_mean"), best["eval_reward_per_step"]) == (16, None, 1)


def test_last_weights_that_are_clearly_worse_give_way_to_the_best():
    def ruin(row, policy):
        if row["env_steps"] == 128:
            policy.set_weights({name: -array for name, array in policy.get_weights().items()})

    policy = {"type": "batched_ppo", "model": {"encoder_hidden_size_list": []}, "collect": {"n_sample": 64}}
    config = toy_config({"type": "toy"}, policy | {"learn": {"learning_rate": 0.05}}, 132, eval_every=64)
    result = ding_ext.train(config, callbacks=[ruin])
    assert (result.eval_return_mean, result.last_return_mean) == (5, 0)


def test_a_full_stdout_does_not_cost_the_run(capsys):
    with Path("/dev/full").open("w") as full, contextlib.redirect_stdout(full):
        assert main(["train", "-c", "bitflip", "-o", "r", *arguments(TINY)]) == 1
    assert RunFolder("r").read_result()["status"] == "finished"
    assert "No space left on device" in capsys.readouterr().err


def test_max_seconds_ends_a_run_as_finished_and_a_resume_can_raise_it():
    first = ding_ext.train("bitflip", TINY | {"max_env_step": 10**9, "max_seconds": 1e-6}, "r")
    assert (first.status, first.env_steps) == ("finished", 8)
    assert resume("r", max_seconds=1e6, max_env_step=80).env_steps == 80
