"""The same SAC work, beside Stable-Baselines3 and SBX: python -m benchmarks.same_work [--steps N] [--seeds N].

Pendulum-v1, one env, two layers of 64, a batch of 100, Adam, and one update of all networks for each step. The time is
CPU time on one core, from the first step to the last, so it includes any recording or compiling.
"""

import argparse
import importlib
import json
import sys
import time
from collections.abc import Iterator
from statistics import median
from typing import Any

from benchmarks.referee import Act, Referee, make_env
from benchmarks.tools import SBX_PYTHON, measure, print_table

TASK, HIDDEN, BATCH, WARM_UP, RATE, TAU = "Pendulum-v1", [64, 64], 100, 100, 1e-3, 0.005


def ours(seed: int, steps: int, recorded: bool) -> tuple[float, Act]:
    from ding_ext.sources import resolve
    from ding_ext.training.process import torch_threads

    learn = dict(batch_size=BATCH, update_per_collect=1, learning_rate=RATE, target_theta=TAU)
    learn |= dict(initial_temperature=1.0, temperature_learning_rate=RATE)  # as the peers have them
    policy = dict(type="batched_sac", learn=learn, random_collect_size=WARM_UP, collect={"n_sample": 1})
    policy |= dict(model={"encoder_hidden_size_list": HIDDEN, "rescale_inputs": False})
    env = dict(type="gymnasium", env_id=TASK, collector_env_num=1)
    trainer = resolve({"env": env, "policy": policy}, {"seed": seed}).make_trainer()
    if not recorded:
        trainer.policy.networks.recorder.obstacle = "the comparison"
    with torch_threads(1):
        began = time.process_time()
        trainer.start(None)
        trainer.run(lambda: trainer.env_steps < steps, None)
        seconds = time.process_time() - began
    greedy = trainer.policy.for_evaluation(0)
    return seconds, lambda obs, _: (greedy.compute_actions(obs)[0], None)


def peer(seed: int, steps: int, package: str) -> tuple[float, Act]:
    import torch

    torch.set_num_threads(1)
    settings = dict(learning_rate=RATE, learning_starts=WARM_UP, batch_size=BATCH, tau=TAU, seed=seed)
    algorithm = importlib.import_module(package).SAC
    model = algorithm("MlpPolicy", make_env(TASK), policy_kwargs={"net_arch": HIDDEN}, **settings)
    torch.set_flush_denormal(True)
    began = time.process_time()
    model.learn(steps)
    return time.process_time() - began, lambda obs, _: model.predict(obs, deterministic=True)


SIDES = {
    "ding_ext": (ours, True),
    "ding_ext, not recorded": (ours, False),
    "Stable-Baselines3": (peer, "stable_baselines3"),
    "SBX": (peer, "sbx"),
}


def run_side(side: str, seed: int, steps: int) -> None:
    train, option = SIDES[side]
    seconds, act = train(seed, steps, option)
    print(json.dumps({"seconds": seconds, "return": Referee(TASK, seed, 0).score(act)}))


def rows(steps: int, seeds: int) -> Iterator[list[str]]:
    runs: dict[str, list[dict[str, Any]]] = {side: [] for side in SIDES if side != "SBX" or SBX_PYTHON.exists()}
    for seed in range(seeds):  # the sides take turns, so a drift in the machine's speed hits all
        for side, results in runs.items():
            python = SBX_PYTHON if side == "SBX" else sys.executable
            results.append(measure("benchmarks.same_work", "--side", side, seed, steps, python=python))
    for side, results in runs.items():
        ratios = [sb3["seconds"] / run["seconds"] for sb3, run in zip(runs["Stable-Baselines3"], results, strict=True)]
        yield [
            side,
            f"{median(run['seconds'] for run in results) / steps * 1e3:.2f}",
            f"{median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f})",
            f"{median(run['return'] for run in results):.0f}",
        ]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--side"]:
        sys.exit(run_side(sys.argv[2], int(sys.argv[3]), int(sys.argv[4])))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print_table(["Side", "ms a step", "Speed over Stable-Baselines3", "Return"], rows(options.steps, options.seeds))
