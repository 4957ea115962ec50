"""Learning from control logs with `--data LOG max_seconds=N`: python -m benchmarks.offline TABLE [NAME ...].

TABLE is learning, coverage or demonstrations. Logs and runs are kept in runs/offline, and are not repeated.
"""

import argparse
import functools
import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

import ding_ext
from benchmarks.problems import PROBLEMS, BatchSimulator
from benchmarks.tools import ROOT, print_table
from ding_ext.control_logs.evaluation import estimates
from ding_ext.control_logs.record import read_log
from ding_ext.control_logs.settings import ControlDataSettings
from ding_ext.log_commands import collect
from examples import plant

RUNS = ROOT / "runs" / "offline"


class Source(NamedTuple):
    """Where a log comes from."""

    env: Any
    teacher: Callable[[], Any]  # gives a rule or a run
    episodes: int
    seconds: int
    overrides: dict[str, Any] = {}
    noise: float = 0.0  # added to a run's actions in the log, and not when it is scored

    def write(self, path: Path, seed: int, episodes: int | None = None) -> str:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            noise = {"policy.exploration.evaluation_noise": self.noise} if self.noise else {}
            overrides = self.overrides | noise | {"seed": seed}
            collect(self.teacher(), path, overrides, env=self.env, episodes=episodes or self.episodes)
        return str(path)

    def returns(self, *candidates: Any, episodes: int) -> list[float]:
        results = ding_ext.compare(candidates, self.overrides, env=self.env, episodes=episodes).results
        return [result.mean for result in results]


@functools.cache
def _best_rule(name: str) -> Any:
    return max(PROBLEMS[name].rules(), key=PROBLEMS[name].value)


def problem(name: str, share: float, episodes: int) -> Source:
    """The best rule, with that share of random actions."""

    def rule(obs: np.ndarray) -> Any:
        at_random, action = np.random.random() < share, np.random.choice(PROBLEMS[name].actions)  # noqa: NPY002
        return action if at_random else _best_rule(name)(obs[None])[0]

    return Source(BatchSimulator, lambda: rule, episodes, 90, {"env.kwargs": {"name": name}})


def trained(env: str, steps: int, learner: str = "auto") -> Path:
    if not (folder := RUNS / "teachers" / f"{env}_{steps}").exists():
        ding_ext.train(None, {"max_env_step": steps, "policy.type": learner}, folder, env=env)
    return folder


SOURCES = {
    "CartPole-v1": Source("CartPole-v1", lambda: trained("CartPole-v1", 50_000), 20, 60),
    "Pendulum-v1": Source("Pendulum-v1", lambda: trained("Pendulum-v1", 20_000), 20, 60),
    "stock": problem("stock", 0.3, 1_000),
    "stock, narrow": problem("stock", 0.0, 1_000),
    "repairs": problem("repairs", 0.3, 1_000),
    "queue": problem("queue", 0.3, 1_000),
    "oven": Source(plant.Oven, lambda: plant.operator, 300, 90),
    "oven, narrow": Source(plant.Oven, lambda: plant.thermostat, 300, 90),
    "Hopper-v5": Source("Hopper-v5", lambda: trained("Hopper-v5", 80_000, "batched_ppo"), 255, 600, noise=0.15),
}


def run_on(name: str, seed: int) -> Path:
    source, folder = SOURCES[name], RUNS / name / f"seed_{seed}"
    if not folder.exists():
        log = source.write(folder.with_suffix(".parquet"), seed)
        ding_ext.train({"data": log}, {"seed": seed, "max_seconds": source.seconds}, folder)
    return folder


def learning(names: list[str], seeds: int) -> Iterator[list[str]]:
    yield ["Log", "Episodes", "Random", "The log's policy", "Learned", "Range", "Score", "Seconds"]
    for name in names or SOURCES:
        source, runs = SOURCES[name], [run_on(name, seed) for seed in range(seeds)]
        exact = PROBLEMS.get(name.partition(",")[0])
        episodes = 2_000 if exact else 30 if name == "Hopper-v5" else 100
        at_random, own, *learned = source.returns("random", source.teacher(), *runs, episodes=episodes)
        score = ""
        if exact:
            policies = [ding_ext.load_policy(run) for run in runs]
            score = f"{median(exact.score(lambda obs, p=p: p.compute_actions(obs)[0]) for p in policies):.2f}"
        seconds = median(json.loads((run / "result.json").read_text())["train_seconds"] for run in runs)
        returns = [f"{value:.4g}" for value in (at_random, own, median(learned))]
        yield [
            name,
            f"{source.episodes:,}",
            *returns,
            f"{min(learned):.4g} to {max(learned):.4g}",
            score,
            f"{seconds:.0f}",
        ]


def coverage_of(source: Source, run: Path, logs: int, episodes: int, truth_episodes: int) -> dict[str, list[bool]]:
    """For each fresh log of so many episodes that gave an estimate, whether its interval held the truth."""
    logged, own = source.returns(source.teacher(), run, episodes=truth_episodes)
    policy, truths = ding_ext.load_policy(run), {"return": own, "logged": logged, "gain": own - logged}
    with tempfile.TemporaryDirectory() as scratch:
        whole = read_log(ControlDataSettings(path=source.write(Path(scratch, "log.parquet"), 1_000, logs * episodes)))
    holds: dict[str, list[bool]] = {name: [] for name in truths}
    for index in range(logs):
        log = whole.of_episodes(np.arange(logs * episodes) // episodes == index)
        for name, found in estimates(log, np.ones(episodes, bool), policy, policy.task, index, model=policy).items():
            holds[name] += [] if found.value is None else [found.low <= truths[name] <= found.high]
    return holds


def coverage(names: list[str], seeds: int) -> Iterator[list[str]]:
    yield ["Log", "Held-out episodes", "Logs with an estimate", "Return holds", "Log's return holds", "Gain holds"]
    for name in names or ["stock", "repairs", "queue", "oven"]:
        source = SOURCES[name]
        holds = coverage_of(source, run_on(name, 0), 50, source.episodes // 5, 5 * source.episodes)
        shares = [f"{np.mean(each):.0%}" if each else "" for each in holds.values()]
        yield [name, source.episodes // 5, f"{len(holds['gain'])} of 50", *shares]


def pushing(obs: dict[str, np.ndarray]) -> np.ndarray:
    """A scripted teacher for FetchPush: it goes over the block, comes down behind it, and pushes."""
    hand, block, goal = obs["observation"][:3], obs["achieved_goal"], obs["desired_goal"]
    distance = np.linalg.norm(way := (goal - block)[:2])
    ahead, offset = way / (distance + 1e-9), (hand - block)[:2]
    is_behind = offset @ ahead < -0.02 and np.linalg.norm(offset - (offset @ ahead) * ahead) < 0.025
    if distance < 0.015:
        target = hand
    elif is_behind and hand[2] - block[2] < 0.02:
        target = np.r_[block[:2] + ahead * (min(distance, 0.05) - 0.03), block[2]]
    else:
        is_clear = is_behind or hand[2] - block[2] > 0.045 or np.linalg.norm(offset) > 0.09
        target = np.r_[block[:2] - 0.065 * ahead if is_clear else hand[:2], block[2] + (0 if is_behind else 0.07)]
    return np.r_[12 * (target - hand), 0].clip(-1, 1)


def demonstrations(names: list[str], seeds: int) -> Iterator[list[str]]:
    """FetchPush, until fresh episodes confirm a success rate of 0.9."""
    yield ["Demonstrations", "Solved", "Seconds", "Env steps"]
    source = Source("FetchPush-v4", lambda: pushing, 20, 0)
    for count in 20, 0:
        results = []
        for seed in range(seeds):
            if not (folder := RUNS / source.env / f"{count}_shown_seed_{seed}").exists():
                log = source.write(folder.with_suffix(".parquet"), seed) if count else None
                overrides = {"seed": seed, "demonstrations": log, "env.stop_value": 0.9, "max_env_step": 300_000}
                ding_ext.train(None, overrides, folder, env=source.env)
            results.append(json.loads((folder / "result.json").read_text()))
        costs = [f"{median(result[key] for result in results):,.0f}" for key in ("train_seconds", "env_steps")]
        yield [str(count), f"{sum(result['status'] == 'solved' for result in results)} of {seeds}", *costs]


if __name__ == "__main__":
    tables = {table.__name__: table for table in (learning, coverage, demonstrations)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    rows = tables[options.table](options.names, options.seeds)
    print_table(next(rows), rows)
