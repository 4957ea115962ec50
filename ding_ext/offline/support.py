"""Whether a log tried enough, and the right things, to say what another policy would earn."""

import numpy as np
import torch

from ding_ext.core.protocols import Task
from ding_ext.core.randomness import spawn
from ding_ext.core.trees import take
from ding_ext.offline.log import ControlLog
from ding_ext.offline.recipe import network_settings
from ding_ext.policies import Policy
from ding_ext.policies.cloning import CloningPolicy, CloningSettings
from ding_ext.policies.parts.behaviour import LoggedAmounts

_UPDATES, _MOST_STEPS = 600, 50_000
_LEAST_SHARE, _LEAST_SPREAD = 0.03, 0.15  # of other choices than the usual; in deviations of the logged amounts
_RARE, _FAR = 0.005, 3.0  # a choice's probability; an amount's distance, in deviations for its state
_MOST_UNTRIED = 0.05  # of the steps


def objection(log: ControlLog, policy: Policy, task: Task, seed: int) -> str | None:
    """A clone of every other episode says how the log behaved, and is tested on the rest."""
    rng, is_even = spawn(seed, "support"), np.arange(len(log.lengths)) % 2 == 0
    halves = [log.of_episodes(half) for half in (is_even, ~is_even)]
    fitted, tested = (take(half.steps(task), rng.permutation(len(half.obs))[:_MOST_STEPS]) for half in halves)
    clone = CloningPolicy(task, CloningSettings.parse(network_settings(log.obs.shape[1])), seed)
    clone.calibrate(fitted)
    rows = clone.encode_batch(fitted)
    for update in range(_UPDATES):
        clone.pace(1 - update / _UPDATES, overdue=False)
        clone.run_updates([take(rows, rng.integers(len(rows["obs"]), size=256))])

    chosen = tested | {"action": policy.compute_actions(tested["obs"])[0]}
    logged, ours = (clone.inputs.batch(clone.encode_batch(steps)) for steps in (tested, chosen))
    with torch.no_grad():
        if isinstance(behaviour := clone.behaviour, LoggedAmounts):
            mean, std = behaviour.mean_and_std(logged["obs"])
            varies = (behaviour.taken(logged) - mean).square().mean(0).sqrt().max() > _LEAST_SPREAD
            untried = ((behaviour.taken(ours) - mean).abs() > _FAR * std.clamp(min=_LEAST_SPREAD / 2)).any(1)
        else:
            log_prob = behaviour.usual(logged["obs"])
            varies = (log_prob.argmax(1) != logged["action"]).float().mean() > _LEAST_SHARE
            untried = log_prob.gather(1, ours["action"][:, None]).exp() < _RARE
    if not varies:
        return (
            "The log nearly always takes the same action in the same state, so it cannot show what another would "
            "earn. Log some episodes with a little variation."
        )
    if (share := float(untried.float().mean())) > _MOST_UNTRIED:
        return f"In {share:.0%} of the steps, the policy takes an action that the log hardly ever tried in that state."
    return None
