"""Whether a log tried enough, and the right things, to say what another policy would earn."""

from typing import NamedTuple

import numpy as np
import torch

from ding_ext.control_logs.log import ControlLog, Steps, listed
from ding_ext.policies.iql import IQLPolicy
from ding_ext.policies.parts.behaviour import ContinuousBehaviour

MOST_UNTRIED, MOST_UNFAMILIAR = 0.05, 0.15  # of the steps: with such an action, and in such a state
_LEAST_SHARE, _LEAST_SPREAD = 0.01, 0.15  # of other actions than the usual; in deviations of the logged actions
_VALUES_TO_NAME = 5
_OFTEN = 0.8  # the quantile of the distances from the usual action that must pass it
_RARE, _FAR = 0.002, 3.0  # a discrete action's probability; a continuous one's distance, in deviations for its state


class Support(NamedTuple):
    """Of a policy's actions in S logged steps. A part is a number of a continuous action, or a whole discrete one."""

    varies: np.ndarray  # [parts] bool: whether the log tried other actions than its usual one
    untried: np.ndarray  # [S, parts] bool
    likeness: np.ndarray  # [S]: how much more than usual the logged action was like the policy's. It averages 0


@torch.no_grad()
def support(model: IQLPolicy, steps: Steps, actions: np.ndarray) -> Support:
    """`model` knows the log's behaviour. `actions` are the policy's for `steps`."""
    logged, ours = (model.inputs.batch(model.encode_batch(each)) for each in (steps, steps | {"action": actions}))
    if isinstance(behaviour := model.behaviour, ContinuousBehaviour):
        mean, std = behaviour.mean_and_std(logged["obs"])
        noise, shift, std = behaviour.taken(logged) - mean, behaviour.taken(ours) - mean, std.clamp(_LEAST_SPREAD / 2)
        varies = noise.abs().quantile(_OFTEN, 0) > _LEAST_SPREAD
        parts = varies, shift.abs() > _FAR * std, (noise * shift / std**2).sum(1)
    else:
        chances, chosen = behaviour.usual(logged["obs"]).exp(), behaviour.index(ours)
        varies = (1 - chances.amax(1)).median() > _LEAST_SHARE  # a misfit shows only in a few states
        chance = chances.gather(1, chosen[:, None])
        parts = varies[None], chance < _RARE, (behaviour.index(logged) == chosen) / chance[:, 0].clamp(_RARE) - 1
    return Support(*(part.cpu().numpy() for part in parts))


def objection(found: Support) -> str | None:
    if not found.varies.any():
        return (
            "The log nearly always takes the same action in the same state, so it cannot show what another would earn."
        )
    if (share := found.untried.any(1).mean()) > MOST_UNTRIED:
        return f"In {share:.0%} of the steps, the policy takes an action that the log hardly ever tried in that state."
    return None


def trial(found: Support, log: ControlLog, actions: np.ndarray) -> str:
    """A sentence on what to vary, so that a further log can vouch for these `actions`."""
    names, is_thin = log.action_names, ~found.varies | (found.untried.mean(0) > _LEAST_SHARE)
    if len(is_thin) == len(names) and is_thin.any():
        names = [name for name, thin in zip(names, is_thin, strict=True) if thin]
    sentence = f"A trial should vary {listed(names)} at random, by more than the log does"
    if len(log.action_names) > 1 or not len(untried := actions.ravel()[found.untried.any(1)]):
        return f"{sentence}."
    texts = log.labels.get(names[0])
    if texts or len(np.unique(untried)) <= _VALUES_TO_NAME:
        return f"{sentence}, and try {listed([texts[int(x)] if texts else f'{x:g}' for x in np.unique(untried)])}."
    return f"{sentence}, and try values from {untried.min():.3g} to {untried.max():.3g}."
