"""Whether a log tried enough, and the right things, to say what another policy would earn."""

import numpy as np
import torch

from ding_ext.control_logs.log import Steps
from ding_ext.policies.iql import IQLPolicy
from ding_ext.policies.parts.behaviour import LoggedAmounts

_LEAST_SHARE, _LEAST_SPREAD = 0.01, 0.15  # of other choices than the usual; in deviations of the logged amounts
_OFTEN = 0.8  # the quantile of the distances from the usual amount that must pass it
_RARE, _FAR = 0.002, 3.0  # a choice's probability; an amount's distance, in deviations for its state
_MOST_UNTRIED = 0.05  # of the steps


@torch.no_grad()
def objection(model: IQLPolicy, steps: Steps, actions: np.ndarray) -> str | None:
    """`model` knows the log's behaviour from other episodes than `steps`. `actions` are the policy's for those."""
    logged, ours = (model.inputs.batch(model.encode_batch(each)) for each in (steps, steps | {"action": actions}))
    if isinstance(behaviour := model.behaviour, LoggedAmounts):
        mean, std = behaviour.mean_and_std(logged["obs"])
        varies = (behaviour.taken(logged) - mean).abs().quantile(_OFTEN, 0).max() > _LEAST_SPREAD
        untried = ((behaviour.taken(ours) - mean).abs() > _FAR * std.clamp(min=_LEAST_SPREAD / 2)).any(1)
    else:
        log_prob = behaviour.usual(logged["obs"])
        varies = (1 - log_prob.exp().amax(1)).median() > _LEAST_SHARE  # a misfit shows only in a few states
        untried = log_prob.gather(1, ours["action"][:, None]).exp() < _RARE
    if not varies:
        return (
            "The log nearly always takes the same action in the same state, so it cannot show what another would "
            "earn. Log some episodes with a little variation."
        )
    if (share := float(untried.float().mean())) > _MOST_UNTRIED:
        return f"In {share:.0%} of the steps, the policy takes an action that the log hardly ever tried in that state."
    return None
