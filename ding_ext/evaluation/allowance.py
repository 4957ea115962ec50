"""What an evaluation may spend."""

import math
from collections.abc import Callable
from typing import NamedTuple


class Allowance(NamedTuple):
    """What an evaluation may spend beyond its least. `poll` may raise to stop it."""

    deadline: float = math.inf  # by time.perf_counter
    work: float = math.inf
    poll: Callable[[], None] = lambda: None
    cutoff: float = 0.0  # until when an episode may pass the deadline, where episodes are known to end


ONE_EVALUATION = Allowance()


def work_of(env_steps: int, decisions: int, updates: int = 0) -> int:
    """In env steps. A batch of decisions and an update each cost at least a few, in all but the slowest envs."""
    return int(env_steps) + 4 * decisions + 8 * updates
