"""The recommenders' tables of docs/results.md: `python -m benchmarks.recommenders DIR [TABLE ...]`.

Runs and logs are kept in DIR, and a later table uses those that are there. Times are CPU seconds.
"""

import argparse
import copy
import functools
import json
import resource
import statistics
import sys
import time
from pathlib import Path

import numpy as np

import ding_ext
from benchmarks.tools import measure, print_table
from ding_ext.core.trees import tree_map
from ding_ext.log_commands import collect
from ding_ext.recommenders.logs.commands import estimate
from ding_ext.recommenders.logs.reading import LogReader
from ding_ext.recommenders.logs.settings import DataSettings
from ding_ext.stored import load_run
from ding_ext.training.process import torch_threads

SEEDS, EPISODES, SESSIONS = range(3), 2000, 3000
SCENARIOS = {
    "interest_evolution": {},
    "interest_exploration": {},
    "long_term_satisfaction": {"env.parameters.sensitivity": 0.1},
}
POLICIES = {
    "random": {"policy.type": "random", "max_env_step": 1},
    "myopic": {
        "policy.discount_factor": 0,
        "max_env_step": 50_000,
        "policy.learn.learning_rate_factor.decay_steps": 50_000,
    },
    "slateq": {},
}


class Workshop:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def train(self, name: str, config: dict, overrides: dict) -> Path:
        if not (seconds := self.folder / name / "cpu_seconds").exists():
            began = time.process_time()
            ding_ext.train(config, overrides, self.folder / name)
            seconds.write_text(f"{time.process_time() - began:.0f}")
        return self.folder / name

    def run(self, scenario: str, policy: str, seed: int = 0) -> Path:
        overrides = {"env.slate_size": 3, "seed": seed} | SCENARIOS[scenario] | POLICIES[policy]
        return self.train(f"{scenario}_{policy}_{seed}", {"env": f"recsim/{scenario}"}, overrides)

    def log(self, scenario: str, seed: int, sessions: int = SESSIONS, suffix: str = "parquet") -> str:
        """Of the random policy."""
        if not (path := self.folder / f"{scenario}_{sessions}_{seed}.{suffix}").exists():
            collect(self.run(scenario, "random"), path, {"seed": seed}, episodes=sessions)
        return str(path)


@functools.cache
def score(weights: Path, **overrides: str) -> tuple[float, float]:
    figures = ding_ext.evaluate(weights, overrides, episodes=EPISODES)
    return figures.eval_return_mean, 1.96 * figures.eval_return_sem


def describe_runs(runs: list[Path], **overrides: str) -> list[str]:
    best = [score(run, **overrides) for run in runs]
    last = statistics.median(score(run / "ckpt" / "last.pt", **overrides)[0] for run in runs)
    seconds = statistics.median(int((run / "cpu_seconds").read_text()) for run in runs)
    each = ", ".join(f"{mean:.1f} ± {margin:.1f}" for mean, margin in best)
    return [f"{statistics.median(mean for mean, _ in best):.1f}", each, f"{last:.1f}", f"{seconds}"]


def online(shop: Workshop) -> None:
    rows = (
        [scenario, policy, *describe_runs([shop.run(scenario, policy, seed) for seed in SEEDS])]
        for scenario in SCENARIOS
        for policy in ("myopic", "slateq")
    )
    print_table(["Scenario", "Policy", "Median", "Each seed", "Last weights", "Seconds"], rows)


def offline(shop: Workshop) -> None:
    logs = [shop.log("interest_evolution", seed) for seed in SEEDS]
    runs = [shop.train(f"offline_{seed}", {"data": logs[seed]}, {"seed": seed}) for seed in SEEDS]
    print_table(["Median", "Each seed", "Last weights", "Seconds"], [describe_runs(runs, **{"env.type": "recsim"})])


def true_step_reward(run: Path) -> float:
    """Random slates move the users on, and at each step a copy of them is shown the policy's."""
    plan, policy = load_run(run, None)
    envs, rng = plan.source.envs.batch(plan.task._replace(num_envs=SESSIONS)), np.random.default_rng(0)
    envs.reset(0)
    playing, memory, rewards = np.ones(SESSIONS, bool), None, []
    while playing.any():
        slates, extras = policy.compute_actions(envs.obs, memory)
        rewards.append(copy.deepcopy(envs).step(slates).reward[playing])
        logged, documents = rng.random((SESSIONS, 10)).argsort(1)[:, :3], envs.obs["doc"]
        playing, memory = playing & ~envs.step(logged).done, extras.get("state")
        envs.obs = envs.obs | {"shown": tuple(_pick(documents, slot) for slot in logged.T)}
    return float(np.concatenate(rewards).mean())


def _pick(documents: dict, indices: np.ndarray) -> object:
    return tree_map(lambda *leaves: np.stack(leaves)[indices, np.arange(len(indices))], *documents.values())


def estimates(shop: Workshop) -> None:
    def row(scenario: str, policy: str, logs: int) -> list[object]:
        run = shop.run(scenario, policy)
        found = [estimate(functools.partial(load_run, run), shop.log(scenario, seed), {}) for seed in range(logs)]
        truth, each = true_step_reward(run), [one["step_reward"] for one in found]
        return [scenario, policy, f"{truth:.4g}", ", ".join("{:.4g} ({:.4g} to {:.4g})".format(*e) for e in each)]

    rows = (row(name, policy, logs) for name, logs in zip(SCENARIOS, (3, 1, 1), strict=True) for policy in POLICIES)
    print_table(["Scenario", "Policy", "True step_reward", "Estimate from each log"], rows)


def reading(shop: Workshop) -> None:
    def row(sessions: int, suffix: str) -> list[object]:
        path = shop.log("interest_evolution", 0, sessions, suffix)
        found = measure("benchmarks.recommenders", "--read", path)
        return [suffix, f"{found['rows']:,}", f"{Path(path).stat().st_size / 1e6:.0f}", *found["cost"]]

    rows = (row(sessions, suffix) for suffix in ("csv", "parquet") for sessions in (SESSIONS // 10, SESSIONS))
    print_table(["Format", "Rows", "File, MB", "Seconds", "MB above start-up"], rows)


def time_one_read(path: str) -> None:
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    reader = LogReader(DataSettings(path=path))
    log = reader.read(reader.features.infer(embedded=False))
    seconds, grown = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    print(json.dumps({"rows": int(log.candidates.sum()), "cost": [round(seconds, 2), round(grown * 1024 / 1e6)]}))


TABLES = {table.__name__: table for table in (reading, online, offline, estimates)}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--read"]:
        sys.exit(time_one_read(sys.argv[2]))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    arguments = parser.parse_args()
    with torch_threads(1):
        for name in arguments.tables or TABLES:
            TABLES[name](Workshop(arguments.folder.absolute()))
