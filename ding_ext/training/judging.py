"""Comparing evaluations: which is better, which solves the task, and which has fallen back."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ding_ext.settings.run import EnvSection

Figures = Mapping[str, Any]
NO_SUCCESS = "env.judged_by=success, but no episode has reported is_success or success."


def rank(figures: Figures, env: EnvSection) -> tuple[float, ...]:
    """Higher is better. The return settles a tie in success."""
    mean = figures["eval_return_mean"]
    return (figures.get("eval_success", 0.0), mean) if env.judged_by == "success" else (mean,)


def is_solved(figures: Figures, env: EnvSection) -> bool:
    if env.stop_value is None:
        return False
    score, error = rank(figures, env)[0], figures["eval_return_sem"]
    if env.judged_by == "success":
        error = math.sqrt(max(score * (1 - score), 0) / figures["episodes"])
    return score - env.stop_margin * error >= env.stop_value


def fell_back(best: Figures, last: Figures, rows: Sequence[Figures]) -> bool:
    """Whether the last weights have lost a quarter of all that the run had gained, and by more than noise."""
    # A run that has learned nothing gains next to nothing, and an env without chance has no noise.
    if math.isclose(best["eval_return_mean"], last["eval_return_mean"], rel_tol=0.05, abs_tol=0.01):
        return False
    loss = best["eval_return_mean"] - last["eval_return_mean"]
    gain = best["eval_return_mean"] - min((row["eval_return_mean"] for row in rows), default=0)
    return loss > max(gain / 4, 3 * math.hypot(best["eval_return_sem"], last["eval_return_sem"]), 0)
