"""Results as sentences."""

from ding_ext.cli.log_wording import describe_estimate
from ding_ext.cli.numbers import Metrics, interval, of, other_metrics
from ding_ext.core.statistics import Interval, is_within, verdict_of

_WITHIN = {True: "within", False: "NOT within", None: "NOT shown to be within"}
_VERDICTS = {"better": "better than", "worse": "WORSE than", "not_shown": "not shown to beat"}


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
        use = Interval(limit["use"], limit["low"], limit["high"])
        within = f"{_WITHIN[is_within(use, limit['bound'])]} its limit of {limit['bound']:g}"
        if use == (0, 0, 0):
            lines.append(f"{key} was always 0 in {result['episodes']:,} episodes, {within}.")
        else:
            lines.append(f"{key} is {'unknown' if use.mean is None else interval(*use)} an episode, {within}.")
    if result.get("limits_met") is False:
        lines.append("No policy of this run was shown to keep the limits. Train for longer, or check that one can.")
    return lines


def describe_gain(result: Metrics) -> str:
    """The verdict of a run, and what qualifies it."""
    lines = [_verdict(result), *_caveats(result, "gain")]
    if result.get("in_sample_gain") is not None and result["gain"] is not None:
        held_out, in_sample = of(result, "gain"), of(result, "in_sample_gain")
        lines.insert(1, f"Gain on the held-out env: {held_out}. On the training env: {in_sample}.")
    if result["gain"] is not None:
        lines.append(describe_rarity(result["episodes"]))
    return "\n".join(lines)


def describe_candidate(result: Metrics, is_first: bool) -> list[str]:
    """One of the results of `compare`."""
    mean = "unknown" if result["mean"] is None else interval(result["mean"], result["low"], result["high"])
    lines = [f"return {mean}"]
    if result["worst"] is not None:
        lines[0] += f", worst 5% {of(result, 'worst')}"
    if not is_first and result["difference"] is not None:
        percent = f", or {of(result, 'difference_percent', '%')}" if "difference_percent" in result else ""
        lines.append(f"{_VERDICTS[result['verdict']]} the first: difference {of(result, 'difference')}{percent}")
    limits = f", {_WITHIN[result['limits_met']]} the limits" if "limits_met" in result else ""
    return [*lines, other_metrics(result) + limits, *_caveats(result, "difference")]


def describe_rarity(episodes: int) -> str:
    """By the rule of three: an event with a chance of 3 in N is absent from one sample of N in twenty."""
    if episodes < 6:
        return "So few episodes may have missed even a common event."
    return f"An event rarer than 1 in {float(f'{episodes / 3:.2g}'):,.0f} episodes may have been missed."


def _verdict(result: Metrics) -> str:
    baseline, name = f"the baseline, {result['baseline']}", "gain" if result["gain"] is not None else "gain_per_step"
    if result.get(name) is None:
        return f"It cannot be compared with {baseline}, since not all episodes of both ended."
    gain = f"The gain is {of(result, name)} {'an episode' if name == 'gain' else 'a step'}"
    if result.get("limits_met") is False:
        return f"{gain} over {baseline}, which counts for nothing outside the limits."
    shown = verdict_of(result[f"{name}_low"], result[f"{name}_high"])
    if shown == "worse":
        met = result.get("baseline_limits_met", True)
        excuse = "" if met else f" The baseline is {_WITHIN[met]} the limits."
        return f"It earns LESS than {baseline}. {gain}.{excuse}"
    if result["verdict"] != "better":
        doubt = ", but a limit is in doubt" if shown == "better" else ""
        return f"It was NOT shown to beat {baseline}. {gain}{doubt}."
    if result.get("gain_percent_low") is None or result["baseline"] == "random":
        return f"It beats {baseline}. {gain}."
    share, least, most = (f"{result[f'gain_percent{end}']:.1f}%" for end in ("", "_low", "_high"))
    verb = f"saves {share}" if result["eval_return_mean"] <= 0 else f"earns {share} more"
    return f"It beats {baseline}: it {verb}, between {least} and {most}. {gain}."


def _caveats(result: Metrics, name: str) -> list[str]:
    """Of the gain or the difference."""
    lines = []
    if result[name] is not None and result[f"{name}_low"] is None:
        lines.append("The returns have not varied yet, which proves nothing where the env has chance.")
    if result["verdict"] == "better" and (result.get(f"{name}_worst_high") or 0) < 0:
        lines.append(f"But its bad days are WORSE: the worst 5% of episodes differ by {of(result, f'{name}_worst')}.")
    if items := result.get("item_gains"):
        gains, better, worse = items["gain"], len(items["better"]), len(items["worse"])
        lines.append(f"Of {len(gains):,} items, {better:,} are shown to gain and {worse:,} to lose.")
        for verb, shown in ("gains", items["better"]), ("loses", items["worse"]):
            if shown:
                item = max(shown, key=lambda each: abs(gains[each]))
                lines[-1] += (
                    f" Item {item} {verb} most: {interval(gains[item], items['low'][item], items['high'][item])}."
                )
    return lines
