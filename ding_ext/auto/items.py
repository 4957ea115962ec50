"""The candidates for a task that has a row of observations and an action for each of many items."""

import math

import numpy as np

from ding_ext.auto.evidence import Evidence
from ding_ext.auto.recipes import Tree
from ding_ext.core.actions import is_quantity
from ding_ext.core.encoding import Encoder
from ding_ext.core.items import ItemLayout, StackedItems, find_items
from ding_ext.core.spaces import leaf_spaces
from ding_ext.plan.source import Candidate
from ding_ext.policies.item_ppo import ItemPPOPolicy

ITEM_PPO = ItemPPOPolicy.name
_FEWEST = 3  # items. With two, a flat policy has little more to learn
_USUAL_ROWS, _ROW_SECONDS = 8_000_000, 7e-6  # a row is one item at one step: so many without a budget, and its cost


def candidates(seen: Evidence) -> list[Candidate]:
    """None where the spaces show no items. One is enough, since the learner finds out whether they compete."""
    if (items := find_items(seen.task)) is None or seen.has_images or not ItemPPOPolicy.accepts(seen.task.action_space):
        return []
    if isinstance(items, StackedItems) and items.count < _FEWEST:
        return []
    return [Candidate(ITEM_PPO, recipe(seen), "Each item has a row and an action, so one network serves them all.")]


def recipe(seen: Evidence) -> Tree:
    """Sizes are reckoned in rows. Rates fall to zero, since a few percent must show through the noise."""
    items = ItemPPOPolicy.layout(seen.task)
    count, length = _count(items, seen), min(seen.episode_length, 300)
    rows = min(seen.steps * count, (seen.max_seconds or math.inf) / _ROW_SECONDS)
    rows = rows if math.isfinite(rows) else _USUAL_ROWS
    rollout = np.clip(rows / 800, 256, 16_384)  # enough rollouts for values to spread, and then the larger the better
    batch = min(rollout / 4, 2_048)
    # Envs that start together stay in step. So a rollout spans an episode that is short, or whose end matters.
    span = min(math.ceil(length) + seen.vectorised, 128) if seen.terminates or length <= 32 else 16
    envs = int(np.clip(rollout / count / span, 1, 256))
    encoder = Encoder(seen.task.observation_space, items=items)
    is_continuous = all(is_quantity(leaf) for _, leaf in leaf_spaces(items.one.action_space))
    policy = {
        "type": ITEM_PPO,
        # No discount where episodes really end. Elsewhere the critic's errors grow with the horizon.
        "discount_factor": 1.0 if seen.terminates else round(1 - 1 / max(20, length / 3), 4),
        "discount_cuts": seen.terminates,
        "normalize_observations": True,
        "normalize_values": True,
        "model": {
            "encoder_hidden_size_list": [32 * min(math.ceil((encoder.size + encoder.slot_size) / 8), 4)] * 2,
            "rescale_inputs": False,
            "layer_norm": True,  # or so small a network loses most of its units
        },
        "learn": {
            "optimizer": "muon",
            "batch_size": max(round(batch / count), 1),
            "epoch_per_collect": 2 if rows > _USUAL_ROWS / 4 else 4,  # a new row is better than an old, if it is cheap
            "learning_rate": round(3.5e-3 * math.sqrt(batch / 2_048), 4),
            "anneal": True,
            "betas": [0.9, 0.99],
            "weight_decay": 0.01,
            "grad_clip_value": 1.0,
            "entropy_weight": 0.2,  # or it settles on the first rule that it finds
            "entropy_fade": 0.7 if is_continuous and not seen.task.limits else 1.0,  # a spread is what shows a slope
        },
        "collect": {"n_sample": envs * int(np.clip(rollout / count / envs, 4, 2 * span)), "gae_lambda": 0.7},
    }
    episodes = int(np.clip((2_000 if seen.vectorised else 1_000) / count, 8, 64))  # each is a mean over items already
    env = {"collector_env_num": envs, "n_evaluator_episode": episodes}
    return {
        "max_env_step": int(rows / count),
        "eval_every": max(int(rows / count / 8), 1),
        "env": env,
        "policy": policy,
    }


def _count(items: ItemLayout, seen: Evidence) -> float:
    if isinstance(items, StackedItems):
        return items.count
    return max(items.elements(seen.probe.steps.obs)[1].mean(), 1) if seen.probe else 1
