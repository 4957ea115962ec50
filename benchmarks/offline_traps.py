"""Logs on which a learner or an estimate goes wrong easily: python -m benchmarks.offline_traps TABLE [NAME ...].

TABLE is learning or coverage. Each process steps all its episodes at once, so the truth is cheap.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import ding_ext
from benchmarks.tools import print_table
from ding_ext.control_logs.evaluation import estimates
from ding_ext.control_logs.record import read_log
from ding_ext.control_logs.settings import ControlDataSettings

Array, Rng = np.ndarray, np.random.Generator
Rule = Callable[[Array, Rng], Array]


class Process(NamedTuple):
    start: Callable[[int, Rng], Array]  # [episodes, numbers]
    move: Callable[[Array, Array, Rng], tuple[Array, Array, Any]]  # the next observation, the reward, and if it ended
    operator: Rule
    limits: tuple[int, int]  # each episode is cut after a number of steps in this range
    episodes: int

    def play(self, rule: Rule | None = None, episodes: int | None = None, seed: int = 0) -> pd.DataFrame:
        rng, count = np.random.default_rng(seed), episodes or self.episodes
        low, high = np.log(np.add(self.limits, (0, 1)))
        obs, limit, playing, parts = self.start(count, rng), np.exp(rng.uniform(low, high, count) + 1e-9), True, []
        for step in range(self.limits[1]):
            action = np.ravel((rule or self.operator)(np.float32(obs), rng))
            after, reward, ended = self.move(obs, action, rng)
            rows = {"episode": np.arange(count), "step": step, **{f"obs_{i}": x for i, x in enumerate(obs.T)}}
            playing &= step + 1 <= limit
            parts.append(pd.DataFrame(rows | {"action": action, "reward": reward, "terminated": ended})[playing])
            obs, playing = after, playing & ~np.array(ended)
        return pd.concat(parts).sort_values(["episode", "step"], ignore_index=True)

    def value(self, policy: Any = None, episodes: int = 2_000) -> float:
        rule = policy and (lambda obs, _: policy.compute_actions(obs)[0])
        return self.play(rule, episodes, seed=999).reward.sum() / episodes


def pendulum(bang_bang: bool, noise: float, episodes: int, at_random: float = 0.0) -> Process:
    """Gymnasium's, under a controller that pumps energy in and then balances."""

    def observe(angle: Array, speed: Array) -> Array:
        return np.c_[np.cos(angle), np.sin(angle), speed]

    def move(obs: Array, torque: Array, rng: Rng) -> tuple[Array, Array, bool]:
        angle, torque = np.arctan2(obs[:, 1], obs[:, 0]), torque.clip(-2, 2)
        speed = (obs[:, 2] + 0.75 * obs[:, 1] + 0.15 * torque).clip(-8, 8)
        return observe(angle + 0.05 * speed, speed), -(angle**2 + 0.1 * obs[:, 2] ** 2 + 0.001 * torque**2), False

    def expert(obs: Array, rng: Rng) -> Array:
        (cos, sin, speed), count = obs.T, len(obs)
        push = -(speed**2 / 2 + 15 * (cos - 1)) * speed
        pump = 2 * np.sign(push) if bang_bang else 0.3 * push + 0.5 * (abs(speed) < 0.1)
        torque = np.where(cos > 0.85, -10 * np.arctan2(sin, cos) - 2 * speed, pump).clip(-2, 2)
        torque = np.where(rng.random(count) < at_random, rng.uniform(-2, 2, count), torque)
        return (torque + noise * rng.standard_normal(count)).clip(-2, 2)

    def start(count: int, rng: Rng) -> Array:
        return observe(rng.uniform(-np.pi, np.pi, count), rng.uniform(-1, 1, count))

    return Process(start, move, expert, (200, 200), episodes)


def tank(limits: tuple[int, int], episodes: int, bursts: float = np.inf, noise: float = 0.0) -> Process:
    """A level to keep at 0 against a load that is known. Beyond `bursts` the episode ends, and the profit with it."""

    def move(obs: Array, valve: Array, rng: Rng) -> tuple[Array, Array, Array]:
        level = 0.8 * obs[:, 0] + valve - obs[:, 1] + rng.normal(0, 0.3, len(obs))
        reward = 3 - level**2 + rng.normal(0, noise, len(obs))
        return np.c_[level, rng.normal(0, 0.6, len(obs))], reward, abs(level) > bursts

    def operator(obs: Array, rng: Rng) -> Array:
        return -0.5 * obs[:, 0] + rng.normal(0, 0.5, len(obs))

    return Process(lambda count, rng: rng.normal(0, 0.6, (count, 2)), move, operator, limits, episodes)


def _coin(obs: Array, rng: Rng) -> Array:
    return rng.integers(2, size=len(obs))


def _heat(obs: Array, action: Array, rng: Rng) -> tuple[Array, Array, bool]:
    """Heating costs 0.1, and adds 1 to the last step's reward. The best policy earns 3.6."""
    after = obs + np.c_[np.ones(len(obs)), action]
    return after, (after[:, 0] == 4) * after[:, 1] - 0.1 * action, False


def _risk(obs: Array, action: Array, rng: Rng) -> tuple[Array, Array, Array]:
    """Action 1 earns 1.5 for 1, and may end the episode."""
    return rng.random(obs.shape), 1 + 0.5 * action, rng.random(len(obs)) < 0.15 * action


def _survive(obs: Array, action: Array, rng: Rng) -> tuple[Array, Array, Array]:
    """1 a step. The best policy fails in 1% of the steps, and earns 18.2."""
    return rng.random(obs.shape), np.ones(len(obs)), rng.random(len(obs)) < 0.01 + 0.09 * action


def _anywhere(count: int, rng: Rng) -> Array:
    return rng.random((count, 1))


PROCESSES = {
    "pendulum, bang-bang": pendulum(True, 0, 55),
    "pendulum, bang-bang, noisy": pendulum(True, 0.3, 55),
    "pendulum, bang-bang, 20% at random": pendulum(True, 0, 55, 0.2),
    "pendulum, smooth": pendulum(False, 0, 55),
    "pendulum, smooth, noisy": pendulum(False, 0.5, 55),
    "pendulum, smooth, noisy, 10 episodes": pendulum(False, 0.3, 10),
    "heating": Process(lambda count, _: np.zeros((count, 2)), _heat, _coin, (4, 4), 600),
    "risk": Process(_anywhere, _risk, _coin, (20, 20), 600),
    "survival": Process(_anywhere, _survive, _coin, (20, 20), 600),
    "tank, cuts": tank((30, 30), 300),
    "tank, failures": tank((30, 30), 400, bursts=1.8),
    "tank, lengths of 2 to 200": tank((2, 200), 300),
    "tank, 15 episodes": tank((30, 30), 15),
}


def trained(rows: pd.DataFrame, folder: Path, overrides: dict[str, Any]) -> Any:
    rows.to_parquet(path := folder.with_suffix(".parquet"))
    return ding_ext.train({"data": str(path)}, overrides, folder)


def coverage_of(process: Process, policy: Any, logs: int, episodes: int, scratch: Path) -> dict[str, list[bool]]:
    """For each fresh log that gave an estimate, whether its interval held the truth."""
    logged, own = process.value(episodes=20_000), process.value(policy, 20_000)
    truths, holds = {"return": own, "gain": own - logged}, {"return": list[bool](), "gain": list[bool]()}
    for seed in range(logs):
        process.play(episodes=episodes, seed=100 + seed).to_parquet(path := scratch / "fresh.parquet")
        log = read_log(ControlDataSettings(path=str(path)))
        found = estimates(log, np.ones(episodes, bool), policy, policy.task, seed, model=policy)
        for name, truth in truths.items():
            holds[name] += [] if found[name].value is None else [found[name].low <= truth <= found[name].high]
    return holds


def learning(names: list[str], seeds: int, scratch: Path) -> Iterator[list[str]]:
    yield ["Log", "Episodes", "The log's policy", "Its clone", "Learned", "Range", "Reach"]
    for index, name in enumerate(names or PROCESSES):
        process, learned, clones, reaches = PROCESSES[name], [], [], []
        for seed in range(seeds):
            result = trained(process.play(seed=seed), scratch / f"{index}_{seed}", {"seed": seed})
            learned.append(process.value(policy := ding_ext.load_policy(result.run_dir), 300))
            policy.reach.deviations = np.zeros(())
            clones.append(process.value(policy, 300))
            reaches.append(f"{result.get('reach', np.inf):g}")
        returns = [f"{value:.4g}" for value in (process.value(episodes=300), median(clones), median(learned))]
        yield [name, str(process.episodes), *returns, f"{min(learned):.4g} to {max(learned):.4g}", ", ".join(reaches)]


def coverage(names: list[str], seeds: int, scratch: Path) -> Iterator[list[str]]:
    yield ["Log", "Held-out episodes", "Logs with an estimate", "Return holds", "Gain holds"]
    for index, name in enumerate(names or ["survival", "tank, cuts", "tank, failures", "tank, lengths of 2 to 200"]):
        process = PROCESSES[name]
        policy = ding_ext.load_policy(trained(process.play(), scratch / str(index), {}).run_dir)
        holds = coverage_of(process, policy, 50, process.episodes // 5, scratch)
        shares = [f"{np.mean(each):.0%}" if each else "" for each in holds.values()]
        yield [name, str(process.episodes // 5), f"{len(holds['gain'])} of 50", *shares]


if __name__ == "__main__":
    tables = {table.__name__: table for table in (learning, coverage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = tables[options.table](options.names, options.seeds, Path(folder))
        print_table(next(rows), rows)
