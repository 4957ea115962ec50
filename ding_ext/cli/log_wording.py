"""Results from logs as sentences."""

from ding_ext.cli.numbers import Metrics, number, of, other_metrics
from ding_ext.core.statistics import verdict_of

_VERDICTS = {"better": "beats", "worse": "earns LESS than", "not_shown": "was NOT shown to beat"}


def describe_estimate(metrics: Metrics) -> str | None:
    """None for metrics that do not come from a log."""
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
    return None


def control_verdict(low: float, high: float) -> str:
    verdict = _VERDICTS[verdict_of(low, high)]
    return f"It {verdict} the log, assuming that the observations hold all that the operators acted on."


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
        lines.append(control_verdict(metrics["gain_low"], metrics["gain_high"]))
    if (changed := metrics.get("eval_actions_changed")) is not None:
        lines.append(f"It chooses another action than the log's in {changed:.1%} of the steps.")
    else:
        lines.append(f"Its actions lie {metrics['eval_action_distance']:.2f} standard deviations from the log's.")
    if "reach" in metrics:
        further = f"more than {metrics['reach']:g} standard deviations from" if metrics["reach"] else "away from"
        lines.append(f"It never moves {further} the log's usual action, since the log shows no gain beyond that.")
        lines += [] if "A trial" in metrics.get("reason", "") else [metrics["trial"]]
    return "\n".join(lines)
