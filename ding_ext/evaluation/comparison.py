"""Paired differences between policies that played the same episodes."""

from collections.abc import Callable, Sequence

import numpy as np

from ding_ext.core.statistics import Interval, mean_interval, mean_margins, verdict_of
from ding_ext.evaluation.episodes import DREW, ITEMS, Episodes, Metrics
from ding_ext.evaluation.summary import named, returns_of, worst

Summarise = Callable[[Episodes], Metrics]
_LONG = 1_000  # steps


def difference(ours: Episodes, theirs: Episodes, name: str = "return") -> Interval | None:
    """None if an episode of either was cut.

    It has no interval if the env has chance and neither's values vary: the outcomes that matter are then yet to come.
    """
    if ours["cut"].any() or theirs["cut"].any():
        return None
    found = mean_interval(ours[name] - theirs[name], paired=True)
    has_chance = ours[DREW].any() or theirs[DREW].any()
    return Interval(found.mean) if has_chance and not np.ptp(ours[name]) and not np.ptp(theirs[name]) else found


def percent_gain(ours: np.ndarray, theirs: np.ndarray) -> Interval | None:
    """The gain over the size of their mean, by the delta method. None unless that mean is well clear of zero."""
    mean, low, high = mean_interval(theirs)
    if low is None or high is None or high - low >= abs(mean):
        return None
    ratio = (ours - theirs).mean() / mean
    linearised = (ours - theirs - ratio * (theirs - mean)) / abs(mean)
    return mean_interval(100 * linearised, paired=True)


def item_gains(ours: np.ndarray, theirs: np.ndarray) -> Metrics:
    """Of the items' returns, [episodes, items]. The intervals hold all at once, at 95%, by Bonferroni's inequality."""
    gains = (ours - theirs).T.astype(np.float64)
    mean, (below, above) = gains.mean(1), mean_margins(gains, 1 - 0.05 / len(gains))
    low, high = mean - below, mean + above
    found = {
        "gain": mean,
        "low": low,
        "high": high,
        "better": np.flatnonzero(low > 0),
        "worse": np.flatnonzero(high < 0),
    }
    return {"episodes": len(ours)} | {name: values.tolist() for name, values in found.items()}


def verdict(gain: Interval | None, ours_met: bool | None = True, theirs_met: bool | None = True) -> str:
    """Limits come before the return. Only a policy that is shown to keep them can be the better of the two."""
    if ours_met is False and theirs_met:
        return "worse"
    shown = "not_shown" if gain is None else verdict_of(gain.low, gain.high)
    return shown if (ours_met if shown == "better" else theirs_met) else "not_shown"


def contrast(ours: Episodes, theirs: Episodes, summarise: Summarise, name: str) -> Metrics:
    """All that is said of one policy against another. `name` is what to call the difference of their returns."""
    gain = difference(ours, theirs)
    metrics = named(name, gain)
    if gain is not None and gain.low is not None:
        if percent := percent_gain(ours["return"], theirs["return"]):
            metrics |= named(f"{name}_percent", percent)
        metrics |= named(f"{name}_worst", worst(ours["return"], theirs["return"]))
        if len(ours.get(ITEMS, ())) > 1:
            metrics["item_gains"] = item_gains(ours[ITEMS], theirs[ITEMS])
    elif _have_settled(ours) and _have_settled(theirs):
        rates = [each["return"] / each["episode_length"] for each in (ours, theirs)]
        metrics |= named(f"{name}_per_step", gain := mean_interval(rates[0] - rates[1], paired=True))
    met = (summarise(each).get("limits_met", True) for each in (ours, theirs))
    return metrics | {"verdict": verdict(gain, *met)}


def _have_settled(episodes: Episodes) -> bool:
    """Whether none ended, and their rates are more than those of a start that a deadline cut short."""
    return bool(episodes["cut"].all() and (~episodes["late"] | (episodes["episode_length"] >= _LONG)).all())


def gain_over(baseline: Episodes, episodes: Episodes, summarise: Summarise) -> Metrics:
    """What a run's result says of its baseline."""
    own = {name: x for name, x in summarise(baseline).items() if name != "episodes"}
    metrics = {f"baseline_{name.removeprefix('eval_')}": x for name, x in own.items()}
    return metrics | contrast(episodes, baseline, summarise, "gain")


def results(names: Sequence[str], played: Sequence[Episodes], summarise: Summarise) -> list[Metrics]:
    """What `compare` says of each candidate. Differences and verdicts are against the first."""
    found = []
    for name, episodes in zip(names, played, strict=True):
        summary = summarise(episodes)
        result = {"name": name} | {end: summary.get(f"eval_return_{end}") for end in ("mean", "low", "high")}
        result |= {key: summary.pop(f"eval_{key}", None) for key in ("worst", "worst_low", "worst_high")}
        if episodes is played[0]:
            result |= named("difference", None if result["mean"] is None else Interval(0.0, 0.0, 0.0))
            result["verdict"] = "not_shown"
        else:
            result |= contrast(episodes, played[0], summarise, "difference")
        others = {key: value for key, value in summary.items() if not key.startswith(("eval_return_", "episodes"))}
        found.append(result | others | {"returns": returns_of(episodes)})
    return found
