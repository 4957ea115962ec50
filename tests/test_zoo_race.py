"""The rules of the race, on sides whose times are given."""

import math

from benchmarks.zoo_race import TASKS, Outcome, race, summary


def side(times, limits=None):
    def run(seed, limit):
        if limits is not None:
            limits.append(limit)
        return {"solved": times[seed] <= limit, "seconds": min(times[seed], limit)}

    return run


def test_the_peer_is_the_algorithm_with_the_lowest_median():
    first, slow = [], []
    peers = {"first": side([15, 12, 99], first), "slow": side([16, 17, 1], slow), "fast": side([99, 6, 8])}
    assert race(side([1, 2, 9]), peers, 3) == Outcome(2, 8, "fast")
    # Ten times our median of 2, until 15 bounds the first's own median. No third seed follows two failures.
    assert (first, slow) == ([20, 20, 15], [15, 15])


def test_a_peer_that_never_passes_counts_as_ten_times_slower_and_our_miss_is_not_hidden():
    outcomes = {"a": race(side([1, 1, 1]), {"peer": side([11, 11, 1])}, 3), "b": Outcome(10, 4, "peer")}
    assert summary(outcomes) == "Geometric mean of 2 tasks: at least 2.0x. Slower on: b."  # sqrt(10 * 0.4)
    assert summary(outcomes | {"c": Outcome(math.inf, 4, "peer")}).endswith("did not pass on c.")
    assert len(TASKS) == 10
