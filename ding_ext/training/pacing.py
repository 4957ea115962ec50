"""Spacing evaluations out so that they take a small share of a run.

Work is counted, not timed, so that a seed gives the same evaluations, and the same best weights, on any machine.
Only a run with a budget in seconds, which cannot repeat anyway, uses the clock.
"""

_CLOSING_EVALUATIONS = 2  # of the last weights, and of the best ones on fresh episodes
_LEAST_PART = 0.25  # of the share, which stays for the evaluations before those


def work_of(env_steps: int, decisions: int, updates: int = 0) -> int:
    """In env steps. A batch of decisions and an update each cost at least a few, in all but the slowest envs."""
    return int(env_steps) + 4 * decisions + 8 * updates


def can_afford(share: float, training: float, evaluations: float, latest: float, progress: float) -> bool:
    """Whether one more evaluation fits, given the cost of `training`, of all `evaluations`, and of the `latest`.

    The closing evaluations are paid off as the run's `progress` goes from 0 to 1.
    """
    allowance = share * training
    return evaluations <= max(allowance - _CLOSING_EVALUATIONS * latest * progress, _LEAST_PART * allowance)
