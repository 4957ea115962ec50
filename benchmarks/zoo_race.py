"""`auto` against the fastest of RL Zoo's tuned algorithms on ten tasks: python -m benchmarks.zoo_race [TASK ...].

A side's time is its median over the seeds. Each algorithm runs until it passes the threshold, or to ten times our time,
or to the time of a faster one. It gets no more seeds once most have failed, since its median is then settled.
"""

import argparse
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import geometric_mean, median
from typing import Any, NamedTuple

from benchmarks.referee import TESTS
from benchmarks.tools import Forks, print_table
from benchmarks.zoo import ALGORITHMS, tuned

TASKS = [task for task in TESTS if not task.startswith(("Fetch", "popgym"))]
PATIENCE, OUR_LIMIT = 10, 300.0  # times our time; seconds
_OURS, _ZOO = "benchmarks.side_ours", "benchmarks.side_zoo"
Side = Callable[[int, float], dict[str, Any]]  # from a seed and a limit to the referee's verdict


class Outcome(NamedTuple):
    """Times are infinite for a side that did not pass."""

    ours: float
    peer: float
    fastest: str | None

    @property
    def ratio(self) -> float:
        """A lower bound if no peer passed."""
        return min(self.peer / self.ours, PATIENCE)


def median_seconds(side: Side, seeds: int, limit: float) -> float:
    times: list[float] = []
    for seed in range(seeds):
        if len(times) > seeds // 2:  # no longer time could change the median
            limit = min(limit, sorted(times)[seeds // 2])
        verdict = side(seed, limit)
        times.append(verdict["seconds"] if verdict["solved"] else math.inf)
        if 2 * times.count(math.inf) >= seeds:
            return math.inf
    return median(times)


def race(ours: Side, peers: dict[str, Side], seeds: int) -> Outcome:
    outcome = Outcome(median_seconds(ours, seeds, OUR_LIMIT), math.inf, None)
    limit = PATIENCE * outcome.ours if math.isfinite(outcome.ours) else OUR_LIMIT
    for name, peer in peers.items():
        if (seconds := median_seconds(peer, seeds, min(limit, outcome.peer))) < outcome.peer:
            outcome = Outcome(outcome.ours, seconds, name)
    return outcome


def summary(outcomes: dict[str, Outcome]) -> str:
    if missed := [task for task, outcome in outcomes.items() if math.isinf(outcome.ours)]:
        return f"There is no geometric mean, since ding_ext did not pass on {', '.join(missed)}."
    bound = "at least " if any(outcome.fastest is None for outcome in outcomes.values()) else ""
    mean = geometric_mean(outcome.ratio for outcome in outcomes.values())
    slower = [task for task, outcome in outcomes.items() if outcome.ratio < 1]
    return f"Geometric mean of {len(outcomes)} tasks: {bound}{mean:.1f}x. Slower on: {', '.join(slower) or 'none'}."


def _run(forks: Forks, module: str, task: str, choice: str, seed: int, limit: float) -> dict[str, Any]:
    verdict = forks.measure(module, task, seed, limit, choice)
    print(task, choice, f"seed {seed}", verdict, file=sys.stderr)
    return verdict


def rows(tasks: Sequence[str], algorithms: Sequence[str], seeds: int, outcomes: dict[str, Outcome]) -> Iterator[Any]:
    run = partial(_run, Forks(_OURS, _ZOO, "torch._dynamo"))  # which torch's optimisers import
    for task in tasks:
        peers: dict[str, Side] = {name: partial(run, _ZOO, task, name) for name in tuned(task) if name in algorithms}
        if not peers:
            raise SystemExit(f"The Zoo has none of {', '.join(algorithms)} for {task}.")
        outcomes[task] = outcome = race(partial(run, _OURS, task, "auto"), peers, seeds)
        times = [f"{seconds:.1f}" if math.isfinite(seconds) else "did not pass" for seconds in outcome[:2]]
        ratio = "" if math.isinf(outcome.ours) else f"{'' if outcome.fastest else '> '}{outcome.ratio:.1f}x"
        yield task, TESTS[task].mark, times[0], outcome.fastest or "", times[1], ratio, " ".join(peers)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS, help=", ".join(TASKS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--algorithms", nargs="+", default=ALGORITHMS, choices=ALGORITHMS, help="default: all")
    options = parser.parse_args()
    results: dict[str, Outcome] = {}
    header = "Task", "Threshold", "ding_ext, s", "Fastest peer", "Peer, s", "Ratio", "Peers raced"
    print_table(header, rows(options.tasks, options.algorithms, options.seeds, results))
    print(f"\n{summary(results)}")
