"""Results as sentences."""

import math
from collections.abc import Mapping
from typing import Any

Metrics = Mapping[str, Any]


def number(value: float, width: float | None = None) -> str:
    """With enough digits to show a difference of `width`."""
    if not value or not width or not 1e-4 < abs(value) < 1e12:
        return f"{value:.4g}"
    return f"{value:,.{min(max(1 - math.floor(math.log10(width)), 0), 6)}f}"


def interval(value: float, low: float | None, high: float | None, unit: str = "") -> str:
    if low is None or high is None:
        return f"{value:.4g}{unit}"
    mean, low_end, high_end = (number(each, high - low) + unit for each in (value, low, high))
    return f"{mean} ({low_end} to {high_end})"


def of(metrics: Metrics, name: str, unit: str = "") -> str:
    """A metric with its interval, if it has one."""
    stem = name.removesuffix("_mean")
    return interval(metrics[name], metrics.get(f"{stem}_low"), metrics.get(f"{stem}_high"), unit)


def other_metrics(metrics: Metrics) -> str:
    names = [name for name, value in metrics.items() if name.startswith("eval_") and value is not None]
    ends = {name for name in names if name.endswith(("_low", "_high")) and name.rpartition("_")[0] in names}
    shown = [name for name in names if name not in {*ends, "eval_seconds"} and not name.startswith("eval_return_")]
    return ", ".join(f"{name.removeprefix('eval_').replace('_', ' ')} {of(metrics, name)}" for name in shown)


def describe_evaluation(metrics: Metrics) -> str:
    count, others = metrics["episodes"], other_metrics(metrics)
    if "logged_return_mean" in metrics:
        return _describe_control_log(metrics)
    if metrics.get("reason"):
        return f"No estimate. {metrics['reason']}"
    if "logged_step_reward" in metrics:
        return (
            f"Estimated reward a step {of(metrics, 'eval_step_reward')}, from {count:,} held-out sessions. The gain "
            f"over the logging policy's {number(metrics['logged_step_reward'])} is {of(metrics, 'gain')}."
        )
    if metrics.get("estimated"):
        return f"Estimated from {count:,} held-out sessions: {others or 'nothing'}."
    if metrics["eval_return_mean"] is None:
        cut = round(metrics["eval_cut_share"] * count)
        return (
            f"No return: {cut:,} of {count:,} fresh episodes did not end within env.max_eval_steps or the time that "
            f"was left. Measured: {others}."
        )
    sample = f"the mean of {count:,} fresh episodes, with its 95% interval" if count > 1 else "on one episode"
    return f"Return {of(metrics, 'eval_return_mean')}, {sample}. Also: {others}."


def _describe_control_log(metrics: Metrics) -> str:
    lines = []
    if metrics["logged_return_mean"] is not None:
        lines.append(f"The log's own return is {of(metrics, 'logged_return_mean')}.")
    if metrics.get("reason"):
        lines.append(f"No estimate of the gain. {metrics['reason']}")
    else:
        lines.append(
            f"Estimated from {metrics['episodes']:,} held-out episodes, with 95% intervals: the policy's return is "
            f"{of(metrics, 'eval_return_mean')}, and its gain over the log {of(metrics, 'gain')}."
        )
        if metrics["gain_low"] <= 0:
            lines.append("It was NOT shown to beat the log.")
    if (changed := metrics.get("eval_actions_changed")) is not None:
        lines.append(f"It chooses another action than the log's in {changed:.1%} of the steps.")
    else:
        lines.append(f"Its actions lie {metrics['eval_action_distance']:.2f} standard deviations from the log's.")
    return "\n".join(lines)


def describe_limits(result: Metrics) -> list[str]:
    lines = []
    for key, limit in result.get("limits", {}).items():
        use = "unknown" if limit["use"] is None else interval(limit["use"], limit["low"], limit["high"])
        kept = limit["use"] is not None and limit["use"] <= limit["bound"]
        lines.append(
            f"{key} is {use} an episode, {'within' if kept else 'NOT within'} its limit of {limit['bound']:g}."
        )
    if result.get("limits_met") is False:
        lines.append("No policy of this run was shown to keep the limits. Train for longer, or check that one can.")
    return lines


def describe_gain(result: Metrics) -> str:
    baseline, name = f"the baseline, {result['baseline']}", "gain" if result["gain"] is not None else "gain_per_step"
    if result.get(name) is None:
        return f"It cannot be compared with {baseline}, since not all episodes of both ended."
    low, high = result[f"{name}_low"], result[f"{name}_high"]
    gain = f"The gain is {of(result, name)} {'an episode' if name == 'gain' else 'a step'}"
    if result.get("limits_met") is False:
        return f"{gain} over {baseline}, which counts for nothing outside the limits."
    if low is None or low <= 0 <= high:
        return f"It was NOT shown to beat {baseline}. {gain}."
    if high < 0:
        excuse = " The baseline does not keep the limits." if result.get("baseline_limits_met") is False else ""
        return f"It earns LESS than {baseline}. {gain}.{excuse}"
    if result.get("gain_percent_low") is None or result["baseline"] == "random":
        return f"It beats {baseline}. {gain}."
    share, least, most = (f"{result[f'gain_percent{end}']:.1f}%" for end in ("", "_low", "_high"))
    verb = f"saves {share}" if result["eval_return_mean"] <= 0 else f"earns {share} more"
    return f"It beats {baseline}: it {verb}, between {least} and {most}. {gain}."
