"""The settings of hindsight replay, for an env with goals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gym import spaces

from ding_ext.auto.evidence import Evidence
from ding_ext.auto.recipes import Tree, updates
from ding_ext.core.protocols import Goal, Transitions
from ding_ext.settings.overrides import merge

_MOVE_THE_CLIP = "policy.discount_factor", "policy.reward_shift", "policy.reward_scale", "policy.curiosity"


def with_hindsight(recipe: Tree, seen: Evidence, goal: Goal, steps: Transitions, overrides: Mapping[str, Any]) -> Tree:
    """`overrides` are the user's own settings of the policy."""
    recipe = merge(recipe, {"policy": {"her": {"candidates": 4}, "nstep": 1, "explore_until_rewarded": False}})
    if isinstance(seen.task.action_space, spaces.Box):
        recipe = merge(recipe, {"policy": _for_an_actor(recipe["policy"], seen, overrides)})
    achieved, desired = goal.read(steps.next_obs)
    best = float(np.max(goal.score(desired, desired)[0]))
    others = np.unique(np.concatenate([steps.reward, goal.score(achieved, desired[::-1])[0]]).astype(np.float32))
    if len(others := others[others < np.float32(best)]) != 1:
        return recipe

    # With two rewards, they become -1 and 0, so values count steps. Where an episode can fail, that would make it pay.
    gamma, worst = min(recipe["policy"]["discount_factor"], 0.98), float(others[0])
    can_fail = bool(((steps.discount == 0) & ~goal.is_met(steps.next_obs)).any())
    shift, scale = 0.0 if can_fail else 0.0 - best, 1 / (best - worst)
    policy: Tree = {"discount_factor": gamma, "normalize_rewards": False, "reward_shift": shift, "reward_scale": scale}
    if not any(key.startswith(_MOVE_THE_CLIP) and value is not None for key, value in overrides.items()):
        bounds = min((worst + shift) * scale, 0), max((best + shift) * scale, 0)
        policy["target_clip"] = [round(bound / (1 - gamma), 4) for bound in bounds]
    env = {"judged_by": "success", "stop_value": 0.95, "n_evaluator_episode": 200}
    if not seen.vectorised:
        env |= {"n_evaluator_episode": 30, "evaluator_env_num": 10}
    return merge(recipe, {"env": env, "policy": policy})


def _for_an_actor(policy: Tree, seen: Evidence, overrides: Mapping[str, Any]) -> Tree:
    """Each step teaches about many goals, so it is worth more updates and a deeper network, and from the start.

    The help towards a first contact fades by itself once most episodes move the achieved goal.
    """
    can_subtract = not overrides.get("policy.model.encoder") and overrides.get("policy.normalize_observations", True)
    widths = policy["model"]["encoder_hidden_size_list"]
    return {
        "nstep": 3,
        "her": {"candidates": 16, "imitation": 2.0},
        "relative_goals": bool(can_subtract),
        "random_collect_size": min(policy["random_collect_size"], 500),
        "model": {"encoder_hidden_size_list": [*widths, widths[-1]]},
        "learn": {
            "learning_rate": 3e-3,
            "update_per_collect": updates(seen, policy["collect"]["n_sample"], least=3 / 16),
        },
    }
