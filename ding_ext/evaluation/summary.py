"""What played episodes say of one policy."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ding_ext.core.statistics import Interval, is_within, mean_interval, worst_terms
from ding_ext.evaluation.episodes import DREW, ITEMS, Episodes, Metrics

FEWEST_FOR_WORST = 200  # episodes, so that the worst 5% are ten


def returns_of(episodes: Episodes) -> list[float | None]:
    """None for an episode that did not end."""
    return [None if cut else float(value) for value, cut in zip(episodes["return"], episodes["cut"], strict=True)]


def successes(episodes: Episodes) -> np.ndarray:
    """An episode that claims no success had none."""
    return np.nan_to_num(episodes.get("success", episodes.get("is_success", 0 * episodes["return"])))


def summarise(episodes: Episodes, track: Sequence[str] = (), limits: Mapping[str, float] = {}) -> Metrics:
    """If any episode was cut before its end, there is no sum over episodes to give, but only means for a step."""
    returns, lengths, cut = episodes["return"], episodes["episode_length"], episodes["cut"]
    summary: Metrics = {"eval_return_mean": None, "episodes": len(returns)}
    if cut.any():
        summary["eval_cut_share"] = float(cut.mean())
        sums = {"reward": returns} | {key: episodes[key] for key in track}
        summary |= {f"eval_{name}_per_step": float(values.sum() / lengths.sum()) for name, values in sums.items()}
    else:
        summary |= zip(("eval_return_mean", "eval_return_low", "eval_return_high"), mean_interval(returns), strict=True)
        summary["eval_return_sem"] = float(returns.std(ddof=1) / math.sqrt(len(returns))) if len(returns) > 1 else 0.0
        summary |= named("eval_worst", worst(returns))
    for name, values in episodes.items():
        if name in ("success", "is_success"):
            summary |= named("eval_success", mean_interval(successes(episodes)))
        elif name in ("return", "cut", "late", DREW, ITEMS) or cut.any():
            continue
        elif name in track:
            summary |= named(f"eval_{name}", use_of(values))
        elif (given := np.isfinite(values)).any():
            summary[f"eval_{name}" if given.all() else f"eval_{name}_where_given"] = float(values[given].mean())
    return summary | ({"limits_met": limits_met(episodes, limits)} if limits else {})


def worst(returns: np.ndarray, others: np.ndarray | None = None) -> Interval | None:
    """The mean of the worst 5%, or how far that lies above the same of `others`. None if the episodes are too few."""
    if len(returns) < FEWEST_FOR_WORST:
        return None
    return mean_interval(worst_terms(returns) - (0 if others is None else worst_terms(others)), paired=True)


def use_of(sums: np.ndarray, level: float = 0.95) -> Interval:
    """Of a tracked key. Nothing says that one which was always 0 is a rate, so it gets no rate's interval."""
    return mean_interval(sums, level) if sums.any() else Interval(0.0, 0.0, 0.0)


def limits_met(episodes: Episodes, limits: Mapping[str, float], level: float = 0.95) -> bool | None:
    """False if any is shown to be missed, True if all are shown to be kept, and otherwise None."""
    if limits and episodes["cut"].any():
        return None
    each = [is_within(use_of(episodes[key], level), bound) for key, bound in limits.items()]
    return False if False in each else None if None in each else True


def named(name: str, interval: Interval | None) -> Metrics:
    return dict(zip((name, f"{name}_low", f"{name}_high"), interval or [None] * 3, strict=True))
