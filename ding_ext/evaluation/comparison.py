"""Paired differences between policies that played the same episodes."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ding_ext.core.errors import ConfigError
from ding_ext.core.imports import quiet
from ding_ext.core.statistics import Interval, mean_interval
from ding_ext.evaluation.episodes import Episodes, Metrics, returns_of
from ding_ext.runs.outputs import check_replaceable, output


def difference(ours: Episodes, theirs: Episodes, name: str = "return") -> Interval | None:
    """None if an episode of either was cut."""
    if ours["cut"].any() or theirs["cut"].any():
        return None
    return mean_interval(ours[name] - theirs[name], paired=True)


def percent_gain(ours: np.ndarray, theirs: np.ndarray) -> Interval | None:
    """The gain over the size of their mean, by the delta method. None unless that mean is well clear of zero."""
    mean, low, high = mean_interval(theirs)
    if low is None or high is None or high - low >= abs(mean):
        return None
    ratio = (ours - theirs).mean() / mean
    linearised = (ours - theirs - ratio * (theirs - mean)) / abs(mean)
    return mean_interval(100 * linearised, paired=True)


def gain_over(baseline: Episodes, episodes: Episodes, of_baseline: Metrics) -> Metrics:
    """What a run's result says of its baseline."""
    metrics = {name.replace("eval_", "baseline_", 1): x for name, x in of_baseline.items() if name.startswith("eval_")}
    if "limits_met" in of_baseline:
        metrics["baseline_limits_met"] = of_baseline["limits_met"]
    gain = difference(episodes, baseline)
    metrics |= named("gain", gain)
    if gain is not None and (percent := percent_gain(episodes["return"], baseline["return"])):
        metrics |= named("gain_percent", percent)
    if episodes["cut"].all() and baseline["cut"].all():
        ours, theirs = (each["return"] / each["episode_length"] for each in (episodes, baseline))
        metrics |= named("gain_per_step", mean_interval(ours - theirs, paired=True))
    return metrics


def results(
    names: Sequence[str], played: Sequence[Episodes], summarise: Callable[[Episodes], Metrics]
) -> list[Metrics]:
    """What `compare` says of each candidate. Differences are from the first."""
    found = []
    for name, episodes in zip(names, played, strict=True):
        summary = summarise(episodes)
        result = {"name": name} | {end: summary.get(f"eval_return_{end}") for end in ("mean", "low", "high")}
        result |= named("difference", difference(episodes, played[0]))
        if episodes is played[0] and result["mean"] is not None:
            result |= named("difference", Interval(0.0, 0.0, 0.0))
        elif result["difference"] is not None:
            result |= named("difference_percent", percent_gain(episodes["return"], played[0]["return"]))
        others = {key: value for key, value in summary.items() if not key.startswith(("eval_return_", "episodes"))}
        found.append(result | others | {"returns": returns_of(episodes)})
    return found


def check_plot(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ConfigError(f"--plot {path} must end in .png, .svg or .pdf.")
    check_replaceable(path, overwrite)


def draw(results: Sequence[Metrics], path: Path, overwrite: bool) -> None:
    """On the left the spread of the returns, and on the right what pairing leaves of it."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.3 + 0.6 * len(results)), layout="constrained")
    spread, gains = figure.subplots(1, 2, sharey=True)
    for row, result in enumerate(results):
        if result["mean"] is None:
            spread.annotate("episodes did not end", (0.02, row), xycoords=("axes fraction", "data"), va="center")
            continue
        options = dict(positions=[row], whis=(5, 95), widths=0.5, showfliers=False, medianprops={"color": "C0"})
        spread.boxplot(result["returns"], orientation="horizontal", **options)
        if row and result["difference_low"] is not None:
            gains.plot([result["difference_low"], result["difference_high"]], [row, row], "C0|-")
            gains.plot(result["difference"], row, "C0o")
    gains.axvline(0, color="0.3", linestyle=":")
    spread.set_yticks(range(len(results)), [result["name"][-40:] for result in results], parse_math=False)
    spread.set(xlabel="returns: 5%, quartiles, 95%", ylim=(len(results) - 0.5, -0.5))
    gains.set_xlabel("difference from the first, 95% interval")
    with output(path, overwrite) as file, quiet():  # about glyphs that the font lacks
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=120)


def named(name: str, interval: Interval | None) -> Metrics:
    return dict(zip((name, f"{name}_low", f"{name}_high"), interval or [None] * 3, strict=True))
