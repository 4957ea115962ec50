"""RL Zoo's side of a race: TASK SEED LIMIT [ALGORITHM]. The Zoo's own code builds it, from its own settings."""

import argparse
import itertools
import sys
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
import yaml
from gymnasium.spaces import Discrete
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.utils import ALGOS
from sb3_contrib import MaskablePPO

from benchmarks.referee import Referee, make_env
from benchmarks.zoo import MASKED, tuned


class OfferMask(gymnasium.Wrapper):
    """Taxi's, as MaskablePPO asks for it."""

    def action_masks(self) -> np.ndarray:
        return self.unwrapped.action_mask(self.unwrapped.s)


def main(task: str, seed: int, limit: float, algorithm: str = "tqc") -> None:
    torch.set_num_threads(1)
    settings = tuned(task)[algorithm]
    settings.pop("env_wrapper", None)  # FetchPush's adds the time to observations, and the referee gives no side that
    if algorithm == MASKED:
        ALGOS[MASKED], settings["env_wrapper"] = MaskablePPO, f"{__spec__.name}.OfferMask"
    if isinstance(make_env(task).observation_space, Discrete) and settings.get("normalize"):
        settings["normalize"] = {"norm_obs": False}
    Path("settings.yml").write_text(yaml.safe_dump({task: settings}))
    quiet = dict(config="settings.yml", seed=seed, eval_freq=-1, verbose=0, device="cpu")
    manager = ExperimentManager(argparse.Namespace(), algorithm, task, "logs", **quiet)
    model, referee = manager.setup_experiment()[0], Referee(task, seed, limit)
    normalizer = model.get_vec_normalize_env()

    def act(obs: Any, memory: Any) -> tuple[np.ndarray, Any]:
        options = {}
        if isinstance(obs, dict) and "action_mask" in obs:
            obs, options = obs["observation"], {"action_masks": obs["action_mask"]} if algorithm == MASKED else {}
        obs = obs if normalizer is None else normalizer.normalize_obs(obs)
        return model.predict(obs, memory, deterministic=True, **options)

    def proceed(*_: object) -> bool:
        referee.check(model.num_timesteps, act)
        return True

    torch.set_flush_denormal(True)
    referee.start()
    for spent in itertools.count():  # its schedules span the Zoo's budget, and it gets another while there is time
        model.learn(manager.n_timesteps, callback=proceed, reset_num_timesteps=not spent)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), *sys.argv[4:])
