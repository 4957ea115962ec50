"""What a stored run gives when it is opened. `expected.npz`, beside each run, holds this from the release."""

import shutil

import numpy as np

import ding_ext
from ding_ext.resolve import resolve
from ding_ext.runs.folder import RunFolder

MORE_STEPS = 64


def outputs(stored, scratch):
    """The best weights' answers to fixed observations, and the weights after a resume."""
    run = shutil.copytree(stored, scratch)
    experiment = resolve(run / "config.yaml")
    envs = experiment.envs.batch(experiment.task)
    envs.reset(0)
    policy = ding_ext.load_policy(run)
    actions, extras = policy.compute_actions(envs.obs)
    found = {"actions": actions} | {name: extras[name] for name in ("values", "log_prob") if name in extras}
    steps = RunFolder(run).read_result()["env_steps"] + MORE_STEPS
    ding_ext.train(overrides={"max_env_step": steps}, output_dir=run, resume=True)
    resumed = ding_ext.load_policy(run / "ckpt" / "last.pt").get_weights()
    return {name: np.asarray(value) for name, value in (found | resumed).items()}
