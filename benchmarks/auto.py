"""What `--env ID max_seconds=N` learns: python -m benchmarks.auto [GROUP_OR_ID ...].

Runs are kept in runs/auto, and one that is there already is not repeated. It draws runs/auto/curves.png.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from matplotlib.figure import Figure

import ding_ext
from benchmarks.tools import ROOT, print_table
from ding_ext.runs.folder import RunFolder
from ding_ext.settings.overrides import parse_overrides

RUNS = ROOT / "runs" / "auto"


class Task(NamedTuple):
    env: str
    threshold: float | None
    seconds: int
    episodes: int = 100
    overrides: str = ""


def _units(task: Task) -> list[Task]:
    changes = {"tiny_rewards": 0.001, "huge_rewards": 1000}
    shared = ["large_observations", "other_actions"] if task.env == "Pendulum-v1" else ["large_observations"]
    paths = {
        factor: ",".join(f"benchmarks.units:{name}" for name in [*shared, name]) for name, factor in changes.items()
    }
    return [
        task._replace(threshold=task.threshold * factor, overrides=f"env.wrappers=[{names}]")
        for factor, names in paths.items()
    ]


PENDULUM, ACROBOT = Task("Pendulum-v1", -200, 15), Task("Acrobot-v1", -100, 25)
GROUPS = {
    "ten": [
        Task("CartPole-v1", 475, 10),
        PENDULUM,
        ACROBOT,
        Task("MountainCar-v0", -120, 25),
        Task("MountainCarContinuous-v0", 90, 30),
        Task("Taxi-v4", 7, 40, 500),
        Task("LunarLander-v3", 200, 70, 50),
        Task("Hopper-v5", 2500, 200, 10),
        Task("HalfCheetah-v5", 4000, 110, 5),
        Task("dm_control/walker-walk", 700, 190, 5),
    ],
    "units": [*_units(PENDULUM), *_units(ACROBOT)],
    # Only a few settings were tried on these. The thresholds are Gymnasium's own.
    "unseen": [
        Task("FrozenLake-v1", 0.7, 60, 500),
        Task("InvertedDoublePendulum-v5", 9100, 30, 10),
        Task("LunarLanderContinuous-v3", 200, 50, 30),
        Task("dm_control/cartpole-swingup", None, 40, 5),
    ],
    "goals": [
        Task("bitflip", 0.95, 60, overrides="env.n_bits=20"),
        Task("FetchReach-v4", 0.95, 45),
        Task("PointMaze_UMaze-v3", 0.9, 90),
    ],
    "push": [Task("FetchPush-v4", 0.9, 3600)],
    "pick": [Task("FetchPickAndPlace-v4", 0.9, 7200)],
    "grids": [Task("MiniGrid-DoorKey-5x5-v0", 0.9, 30), Task("MiniGrid-DoorKey-8x8-v0", 0.9, 120)],
}


def measure(task: Task, seed: int) -> dict[str, Any]:
    folder = RunFolder(RUNS / f"{task.env} {task.overrides}".strip().replace("/", " ") / f"seed_{seed}")
    fresh = folder.path / "fresh.json"
    if not fresh.exists():
        overrides = parse_overrides(task.overrides.split()) | {"seed": seed, "max_seconds": task.seconds}
        ding_ext.train(overrides=overrides, output_dir=folder.path, env=task.env)
        fresh.write_text(json.dumps(ding_ext.evaluate(folder.path, episodes=task.episodes)))
    return folder.read_result() | json.loads(fresh.read_text()) | {"curve": folder.read_metrics()}


def rows(tasks: list[Task], seeds: int) -> Iterator[list[str]]:
    for task in tasks:
        runs = [measure(task, seed) for seed in range(seeds)]
        scores = [run.get("eval_success", run["eval_return_mean"]) for run in runs]
        yield [
            f"`{task.env} {task.overrides}".strip() + "`",
            "" if task.threshold is None else f"{task.threshold:g}",
            f"{median(scores):.4g}",
            f"{min(scores):.4g} to {max(scores):.4g}",
            f"{seeds} x {task.episodes}",
            f"{median(run['train_seconds'] for run in runs):.0f}",
            f"{median(run['env_steps'] for run in runs):,.0f}",
            f"{median(run['eval_seconds'] / run['train_seconds'] for run in runs):.0%}",
        ]


def draw(path: Path, seeds: int) -> None:
    figure = Figure(figsize=(12, 4.6), layout="constrained")
    for axes, task in zip(figure.subplots(2, 5).flat, GROUPS["ten"], strict=True):
        for seed in range(seeds):
            curve = measure(task, seed)["curve"]
            axes.plot(
                [row["train_seconds"] for row in curve], [row["eval_return_mean"] for row in curve], "C0", alpha=0.75
            )
        axes.axhline(task.threshold, color="0.3", linestyle=":")
        axes.set_title(task.env, fontsize=10)
        axes.set_xlim(left=0)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("seconds on one core; a line for each seed, and the threshold dotted", fontsize=10)
    figure.supylabel("evaluation return", fontsize=10)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        default=[name for name in GROUPS if name != "pick"],
        help=f"{', '.join(GROUPS)}, or an env's id",
    )
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    chosen = [
        task for name in options.names for task in GROUPS.get(name) or [t for t in GROUPS["ten"] if t.env == name]
    ]
    header = "Task", "Threshold", "Score", "Range", "Seeds x episodes", "Training s", "Env steps", "Evaluating"
    print_table(header, rows(chosen, options.seeds))
    if "ten" in options.names:
        draw(RUNS / "curves.png", options.seeds)
