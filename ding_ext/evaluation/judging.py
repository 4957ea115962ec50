"""Reading an evaluation: how it ranks, and whether it reaches the threshold."""

import math
from collections.abc import Mapping
from typing import Any

from ding_ext.settings.run import EnvSection

NO_SUCCESS = "env.judged_by=success, but no episode has reported is_success or success."


def rank(metrics: Mapping[str, Any], env: EnvSection) -> tuple[float, ...]:
    """Higher is better. Limits come first, the return settles a tie in success, and any return beats none."""
    uses = {key: metrics.get(f"eval_{key}", 1e300) for key in env.limits}
    success = metrics.get("eval_success", 0.0) if env.judged_by == "success" else 0.0
    scores = [metrics.get(name) for name in ("eval_return_mean", "eval_reward_per_step", "eval_step_reward")]
    return -env.excess(uses), success, *(-math.inf if score is None else score for score in scores)


def is_plainly_behind(metrics: Mapping[str, Any], other: Mapping[str, Any], env: EnvSection) -> bool:
    """Whether it ranks lower, and their returns' intervals do not even meet."""
    high, low = metrics.get("eval_return_high"), other.get("eval_return_low")
    return rank(metrics, env) < rank(other, env) and high is not None and low is not None and high < low


def reaches_threshold(metrics: Mapping[str, Any], env: EnvSection) -> bool:
    """A limit in doubt is left to the confirmation, which plays more episodes."""
    if env.stop_value is None or metrics.get("limits_met") is False:
        return False
    score, error = metrics.get("eval_return_mean"), metrics.get("eval_return_sem") or 0.0
    if env.judged_by == "success":
        score = metrics.get("eval_success", 0.0)
        error = math.sqrt(max(score * (1 - score), 0) / metrics["episodes"])
    return score is not None and score - env.stop_margin * error >= env.stop_value
