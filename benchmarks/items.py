"""Many items: python -m benchmarks.items scaling, or python -m benchmarks.items race [ENV RULE ...] [--seconds S].

`scaling` trains on examples/store.py at three sizes. `race` gives `auto` and Stable-Baselines3's PPO the same seconds
on one core. Neither is told the rule, and all three then play the same episodes.
"""

import argparse
import json
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import torch

import ding_ext
from benchmarks.tools import measure, print_table
from ding_ext.core.imports import import_object
from ding_ext.sources import resolve

PROBLEMS = [
    *("examples.store:Store", "examples.store:reorder(below=3.3, up_to=5.4)"),
    *("benchmarks.item_problems:Rooms", "benchmarks.item_problems:thermostat"),
    *("benchmarks.item_problems:Markdown", "benchmarks.item_problems:run_out"),
    *("benchmarks.item_problems:Charging", "benchmarks.item_problems:evenly"),
]


def step_costs(products: int) -> dict[str, float]:
    """Of a step of 4 envs, with its share of the updates. Nothing but the number of products changes."""
    env = {"type": "gymnasium", "env_id": "examples.store:Store", "kwargs": {"products": products}}
    policy = {"type": "item_ppo", "collect": {"n_sample": 32}, "learn": {"batch_size": 8, "epoch_per_collect": 2}}
    plan = resolve({"env": env | {"collector_env_num": 4}, "policy": policy}, {})
    before, loop = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, plan.make_trainer()
    loop.start(None)
    loop.run(lambda: loop.env_steps < 32, None)  # which records the update
    began = time.process_time()
    loop.run(lambda: loop.env_steps < 32 + 128, None)
    kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return {"milliseconds": (time.process_time() - began) / 32 * 1e3, "added_megabytes": kilobytes * 1024 / 1e6}


def scaling() -> Iterator[list[object]]:
    for products in 30, 300, 3000:
        costs = measure("benchmarks.items", "step", products)
        each = [costs["milliseconds"], costs["added_megabytes"]]
        yield [products, *(f"{value:.3g}" for value in (*each, *(1e3 * value / products for value in each)))]


def sb3_policy(env: str, seconds: float, seed: int) -> Callable[[Any], Any]:
    """Its defaults, with 8 envs, and with observations and rewards normalised as its guide advises."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    envs = VecNormalize(make_vec_env(import_object(env, "env"), 8, seed))
    kind = "MultiInputPolicy" if isinstance(envs.observation_space, gymnasium.spaces.Dict) else "MlpPolicy"
    model, deadline = PPO(kind, envs, n_steps=256, seed=seed), time.perf_counter() + seconds
    model.learn(10**9, callback=lambda *_: time.perf_counter() < deadline)

    def sb3(obs: Any) -> Any:
        return model.predict(envs.normalize_obs(obs), deterministic=True)[0]

    return sb3


def race(problems: list[str], seconds: float, seed: int) -> Iterator[list[object]]:
    for env, rule in zip(problems[::2], problems[1::2], strict=True):
        has_list = isinstance(import_object(env, "env")().action_space, gymnasium.spaces.Sequence)
        with tempfile.TemporaryDirectory() as folder:
            ding_ext.train(None, {"max_seconds": seconds, "seed": seed}, run := f"{folder}/run", env=env)
            peers = [] if has_list else [sb3_policy(env, seconds, seed)]
            means = [f"{each.mean:,.0f}" for each in ding_ext.compare([rule, run, *peers], episodes=100).results]
        yield [env, *means, "takes no lists"][:4]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["scaling", "race", "step"])
    parser.add_argument("names", nargs="*", default=PROBLEMS)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.what == "step":
        print(json.dumps(step_costs(int(options.names[0]))))
    elif options.what == "scaling":
        print_table(["Products", "ms a step", "MB", "ms for 1,000", "MB for 1,000"], scaling())
    else:
        print_table(["Problem", "Rule", "auto", "SB3's PPO"], race(options.names, options.seconds, options.seed))
