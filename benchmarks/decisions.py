"""How near `--env X max_seconds=60` comes to the optimum: python -m benchmarks.decisions [NAME[_batch] ...] [--rule].

The problems are those of benchmarks/problems.py. Runs are kept in runs/decisions, and are not repeated.
"""

import argparse
from collections.abc import Iterator
from statistics import median

import ding_ext
from benchmarks.problems import PROBLEMS
from benchmarks.tools import ROOT, print_table
from ding_ext.runs.folder import RunFolder


def train(name: str, seed: int, seconds: float, with_rule: bool) -> tuple[float, str]:
    """The policy's exact return, and the winner of the race."""
    problem = name.removesuffix("_batch")
    folder = ROOT / "runs" / "decisions" / name / f"{seconds:g}s{'_rule' if with_rule else ''}_seed_{seed}"
    if not folder.exists():
        env = f"benchmarks.problems:{'Simulator' if name == problem else 'BatchSimulator'}"
        overrides = {"env.kwargs": {"name": problem}, "seed": seed, "max_seconds": seconds}
        overrides |= {"baseline": f"benchmarks.problems:usual(name={problem!r})"} if with_rule else {}
        ding_ext.train(overrides=overrides, output_dir=folder, env=env)
    policy, race = ding_ext.load_policy(folder), RunFolder(folder).read_result()["race"]
    return PROBLEMS[problem].value(lambda obs: policy.compute_actions(obs)[0]), next(
        x["name"] for x in race if x["won"]
    )


def rows(names: list[str], seeds: int, seconds: float, with_rule: bool) -> Iterator[list[str]]:
    for name in names:
        usual, optimum = PROBLEMS[name.removesuffix("_batch")].anchors
        returns, winners = zip(*(train(name, seed, seconds, with_rule) for seed in range(seeds)), strict=True)
        scores = [(each - usual) / (optimum - usual) for each in returns]
        summary = f"{median(scores):.3f}", f"{min(scores):.3f} to {max(scores):.3f}"
        yield [
            name,
            f"{usual:.5g}",
            f"{optimum:.5g}",
            *summary,
            f"{(min(returns) - usual) / abs(usual):+.2%}",
            " ".join(winners),
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[name + end for name in PROBLEMS for end in ("", "_batch")])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--rule", action="store_true", help="give the usual rule as the baseline")
    options = parser.parse_args()
    header = ["Problem", "Rule", "Optimum", "Score", "Range", "Worst against the rule", "Winners"]
    print_table(header, rows(options.names, options.seeds, options.seconds, options.rule))
