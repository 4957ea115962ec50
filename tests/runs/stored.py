"""What a stored run answers. `expected.npz`, beside each run, holds observations and its release's answers to them."""

import numpy as np

from ding_ext.core.serving import as_batch
from ding_ext.core.spaces import ListSpace, leaf_spaces, space_map


def observations(expected, space):
    leaves = (expected[f"obs_{index}"] for index, _ in enumerate(leaf_spaces(space)))
    return space_map(lambda _: next(leaves), space)


def answers(policy, obs):
    if any(isinstance(leaf, ListSpace) for _, leaf in leaf_spaces(policy.task.observation_space)):
        obs = as_batch(policy.task, obs)  # such a run keeps one observation, as its env gave it
    actions, extras = policy.compute_actions(obs)
    found = dict(actions) if isinstance(actions, dict) else {"actions": actions}
    return found | {name: np.asarray(extras[name]) for name in ("values", "log_prob") if name in extras}
