"""Time to a threshold, beside Stable-Baselines3 and DI-engine: python -m benchmarks.race [NAME ...].

The ten tasks, against RL Zoo, are in benchmarks.zoo_race.
"""

import argparse
from collections.abc import Iterator
from statistics import median
from typing import Any, NamedTuple

from benchmarks.tools import measure, print_table


class Race(NamedTuple):
    task: str
    config: str
    peers: dict[str, tuple[str, ...]]  # each one's module, and its arguments
    patience: float  # a peer is stopped at this multiple of our time
    seeds: int = 9


def _her(bits: int) -> dict[str, tuple[str, ...]]:
    return {"SB3 DQN+HER": ("side_sb3", f"her_{bits}"), "the same, with our Muon": ("side_sb3", f"her_{bits}_muon")}


RACES = {
    "bitflip_20": Race("20", "bitflip", _her(20), 200),
    "bitflip_50": Race("50", "bitflip_50", _her(50), 60, seeds=3),
    "bitflip_15": Race("15", "bitflip", {"DI-engine's example": ("side_di_engine",)}, 1000, seeds=3),
    "cartpole": Race("CartPole-v1", "cartpole_ppo", {"SB3 PPO": ("side_sb3", "ppo")}, 30),
    "pendulum": Race(
        "Pendulum-v1", "pendulum_td3", {"SB3 SAC": ("side_sb3", "sac"), "SB3 TD3": ("side_sb3", "td3")}, 30
    ),
}

RACES["fetch_reach"] = Race("FetchReach-v4", "auto", {"RL Zoo's TQC": ("side_zoo", "tqc")}, 10, seeds=3)
RECURRENT = {"RecurrentPPO, our settings": ("side_sb3", "memory"), "RecurrentPPO, the Zoo's": ("side_zoo", "ppo_lstm")}
RACES["popgym"] = Race("popgym-RepeatPreviousEasy-v0", "popgym_memory", RECURRENT, 10, seeds=3)


def rows(names: list[str], seeds: int | None) -> Iterator[list[object]]:
    for name in names:
        race = RACES[name]
        runs: dict[str, list[dict[str, Any]]] = {side: [] for side in ("ding_ext", *race.peers)}
        for seed in range(seeds or race.seeds):  # the sides take turns, so a drift in the machine's speed hits all
            runs["ding_ext"].append(measure("benchmarks.side_ours", race.task, seed, 600, race.config))
            ours = median(run["seconds"] for run in runs["ding_ext"])
            for peer, (module, *arguments) in race.peers.items():
                runs[peer].append(measure(f"benchmarks.{module}", race.task, seed, race.patience * ours, *arguments))
        for side, results in runs.items():
            yield _row(name, side, results, ours)


def _row(name: str, side: str, runs: list[dict[str, Any]], ours: float) -> list[object]:
    solved, seconds = sum(run["solved"] for run in runs), median(run["seconds"] for run in runs)
    bound = "" if solved > len(runs) / 2 else "> "
    return [
        name,
        side,
        f"{solved} of {len(runs)}",
        f"{bound}{seconds:.2f}",
        f"{bound}{seconds / ours:.1f}x",
        f"{median(run['steps'] for run in runs):,.0f}",
        f"{bound}{median(run['process_seconds'] - run['testing'] for run in runs):.1f}",
        f"{median(run['megabytes'] for run in runs):.0f}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RACES), help=", ".join(RACES))
    parser.add_argument("--seeds", type=int, help="default: 9, or 3 for the long races")
    options = parser.parse_args()
    header = "Race", "Side", "Solved", "Training s", "Ratio", "Env steps", "Process s", "Peak MB"
    print_table(header, rows(options.names, options.seeds))
