"""Results as sentences."""

from ding_ext.cli.log_wording import describe_estimate
from ding_ext.cli.numbers import Metrics, interval, of, other_metrics


def describe_evaluation(metrics: Metrics) -> str:
    count, others = metrics["episodes"], other_metrics(metrics)
    if estimate := describe_estimate(metrics):
        return estimate
    if metrics["eval_return_mean"] is None:
        cut = round(metrics["eval_cut_share"] * count)
        return (
            f"No return: {cut:,} of {count:,} fresh episodes did not end within env.max_eval_steps or the time that "
            f"was left. Measured: {others}."
        )
    sample = f"the mean of {count:,} fresh episodes, with its 95% interval" if count > 1 else "on one episode"
    return f"Return {of(metrics, 'eval_return_mean')}, {sample}. Also: {others}."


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
