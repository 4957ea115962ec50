"""How near `--env X max_seconds=60` comes to the optimum: python -m benchmarks.decisions [NAME[_batch] ...].

The problems are those of benchmarks/problems.py. Runs are kept in runs/decisions, and are not repeated.
"""

import argparse
from collections.abc import Iterator
from statistics import median

import ding_ext
from benchmarks.problems import PROBLEMS
from benchmarks.tools import ROOT, print_table


def score(name: str, seed: int, seconds: float) -> float:
    problem, folder = name.removesuffix("_batch"), ROOT / "runs" / "decisions" / name / f"{seconds:g}s_seed_{seed}"
    if not folder.exists():
        env = f"benchmarks.problems:{'Simulator' if name == problem else 'BatchSimulator'}"
        overrides = {"env.kwargs": {"name": problem}, "seed": seed, "max_seconds": seconds}
        ding_ext.train(overrides=overrides, output_dir=folder, env=env)
    policy = ding_ext.load_policy(folder)
    return PROBLEMS[problem].score(lambda obs: policy.compute_actions(obs)[0])


def rows(names: list[str], seeds: int, seconds: float) -> Iterator[list[str]]:
    for name in names:
        scores = [score(name, seed, seconds) for seed in range(seeds)]
        usual, optimum = PROBLEMS[name.removesuffix("_batch")].anchors
        yield [
            name,
            f"{usual:.4g}",
            f"{optimum:.4g}",
            f"{median(scores):.3f}",
            f"{min(scores):.3f} to {max(scores):.3f}",
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[name + end for name in PROBLEMS for end in ("", "_batch")])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    print_table(["Problem", "Rule", "Optimum", "Score", "Range"], rows(options.names, options.seeds, options.seconds))
