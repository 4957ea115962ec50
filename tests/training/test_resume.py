import os
import signal
from pathlib import Path

import numpy as np
import pytest

import ding_ext
from ding_ext.core.errors import ConfigError, RunError
from ding_ext.runs.checkpoints import load_checkpoint
from ding_ext.runs.folder import RunFolder
from tests.runs.test_files import room_for
from tests.toys import ROOT, TINY, arguments, finish, metrics, same_weights, start, toy_config, wait_for, weights

TRAIN = ROOT / "entry" / "serial_main.py"
WRAPPING = {"policy.other.replay_buffer.replay_buffer_size": 128}
SMALL = {key: value for key, value in TINY.items() if key != "env.n_bits"}
RECSIM = SMALL | WRAPPING | {"env.max_episode_steps": 9}
DRIFT = toy_config({"type": "toy_twin", "continuous": True}, {}, 1)
SHARING = {"path": "bootstrapped", "bootstrapped_data_sharing_probability": 0.5}


def resume(folder, **overrides):
    return ding_ext.train(overrides=overrides, output_dir=folder, resume=True)


@pytest.mark.parametrize(
    ("config", "overrides"),
    [
        ("bitflip", TINY | WRAPPING | {"policy.nstep": 3}),
        ("bitflip", TINY | {"policy.exploration": SHARING, "policy.random_collect_size": 160}),
        ("bitflip", TINY | {"policy.exploration": "parameter_noise", "policy.learn.target_update_freq": 7}),
        ("bitflip", TINY | {"policy.type": "batched_ppo"}),
        ("recsim_slateq", RECSIM),
        ("recsim_slateq", RECSIM | {"policy.target": "sarsa", "policy.exploration": "boltzmann"}),
        ("recsim_dqn", RECSIM),
        (DRIFT, SMALL | {"policy.type": "batched_td3", "policy.exploration": "ou_process"}),
        (DRIFT, SMALL | {"policy.type": "batched_td3", "policy.exploration": "e_greedy"}),
        (DRIFT, SMALL | {"policy.type": "batched_sac", "policy.exploration.noise_timescales": [1, 9]}),
        (DRIFT, SMALL | {"policy.type": "batched_ppo"}),
    ],
)
@pytest.mark.slow
def test_two_halves_give_the_weights_of_the_whole(config, overrides):
    ding_ext.train(config, overrides | {"max_env_step": 400}, "whole")
    ding_ext.train(config, overrides | {"max_env_step": 200}, "halves")
    halfway = weights("halves")
    resume("halves", max_env_step=400)
    assert same_weights(weights("whole"), weights("halves"))
    assert not same_weights(halfway, weights("halves"))
    whole, halves = (
        [{k: v for k, v in row.items() if "seconds" not in k} for row in metrics(f)] for f in ("whole", "halves")
    )
    assert whole == halves


def test_other_envs_restart_and_replay_never_joins_two_episodes():
    policy = {"type": "batched_dqn", "nstep": 5, "random_collect_size": 0, "collect": {"n_sample": 24}}
    ding_ext.train(toy_config({"type": "toy"}, policy, 4 * 7), output_dir="r")
    resume("r", max_env_step=4 * 14)
    policy = ding_ext.load_policy("r")
    policy.load_state_dict(load_checkpoint(Path("r/ckpt/last.pt"))["trainer"]["policy"])
    batch = policy.source.replay.sample(2000)
    # The second number of an observation is fixed within an episode, and differs between them.
    np.testing.assert_array_equal(batch["obs"][:, 1], batch["next_obs"][:, 1])
    assert len(set(batch["obs"][:, 1])) == 4 * 4


def test_a_refused_resume_changes_nothing(tiny_run):
    def contents():
        return {path: path.read_bytes() for path in tiny_run.rglob("[!.]*") if path.is_file()}

    before = contents()
    with pytest.raises(ConfigError, match="Cannot resume with env.n_bits=7: the run has 6"):
        resume(tiny_run, **{"env.n_bits": 7})
    with pytest.raises(ConfigError, match="the run has taken 400 steps"):
        resume(tiny_run, max_env_step=100)
    assert contents() == before
    (tiny_run / "ckpt" / "last.pt").write_bytes(b"junk")
    before = contents()
    with pytest.raises(RunError, match="last.pt is damaged"):
        resume(tiny_run, max_env_step=800)
    assert contents() == before
    with pytest.raises(ConfigError, match="not a run folder"):
        resume("nowhere")


def test_after_a_full_disk_the_last_good_checkpoint_resumes(tiny_run):
    with room_for((tiny_run / "ckpt" / "last.pt").stat().st_size + 1000), pytest.raises(RunError, match="Cannot write"):
        resume(tiny_run, max_env_step=1000)
    assert resume(tiny_run).status == "finished"
    assert [row["env_steps"] for row in metrics(tiny_run)] == [200, 400, 600, 800, 1000]


def running(*more):
    endless = TINY | {"max_env_step": 10**9, "checkpoint_seconds": 0}
    process = start(TRAIN, "-c", "bitflip", "-o", "a run", *arguments(endless), *more)
    wait_for(lambda: process.poll() is not None or (Path("a run/ckpt/last.pt").exists() and len(metrics("a run")) > 3))
    return process


@pytest.mark.slow
def test_a_second_process_is_refused_and_a_killed_run_resumes_exactly():
    process = running()
    try:
        with pytest.raises(ConfigError, match="in use by another process"):
            resume("a run")
    finally:
        process.kill()
    assert finish(process)[0] == -signal.SIGKILL
    steps = metrics("a run")[-1]["env_steps"] + 400
    with Path("a run/metrics.jsonl").open("a") as file:
        file.write('{"torn')
    resume("a run", max_env_step=steps)
    ding_ext.train("bitflip", TINY | {"max_env_step": steps}, "whole")
    assert same_weights(weights("a run"), weights("whole"))
    assert [row["env_steps"] for row in metrics("a run")] == list(range(200, steps + 1, 200))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.slow
def test_a_signal_saves_says_how_to_resume_and_leaves_no_worker(number):
    process = running("env_manager.type=subprocess", "env.collector_env_num=2", "env.n_evaluator_episode=2")
    os.killpg(process.pid, number)  # as a terminal does, to the workers too
    status, _, err = finish(process)
    assert (status, err.count("\n")) == (130, 1), err
    assert f"ding-ext train --resume -o '{Path.cwd()}/a run'" in err
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    result = RunFolder("a run").read_result()
    assert (result["status"], result["env_steps"]) == (
        "interrupted",
        load_checkpoint(Path("a run/ckpt/last.pt"))["env_steps"],
    )
    assert result["signal"] == number.name
    assert resume("a run", max_env_step=result["env_steps"] + 20).env_steps == result["env_steps"] + 20
