"""What a stored run answers. `expected.npz`, beside each run, holds observations and its release's answers to them."""

import numpy as np

from ding_ext.core.spaces import leaf_spaces, space_map


def observations(expected, space):
    leaves = (expected[f"obs_{index}"] for index, _ in enumerate(leaf_spaces(space)))
    return space_map(lambda _: next(leaves), space)


def answers(policy, obs):
    actions, extras = policy.compute_actions(obs)
    return {"actions": actions} | {name: np.asarray(extras[name]) for name in ("values", "log_prob") if name in extras}
