"""The settings that `auto` picks from. Each was tuned across tasks, never for one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gym import spaces

from ding_ext.core.protocols import Goal, Task, Transitions
from ding_ext.core.spaces import leaf_spaces
from ding_ext.settings.loading import merge

Tree = dict[str, Any]
PINK = [1, 4, 16, 64]  # noise with as much power in each of these spans of steps
_MOVE_THE_CLIP = "policy.discount_factor", "policy.reward_shift", "policy.reward_scale", "policy.curiosity"
# Goals with continuous actions mean a physics simulator, whose step costs about as much as an update.
_ROBOT = {
    "env": {"collector_env_num": 16},
    "env_manager": {"overlap": True},
    "policy": {
        "relative_goals": True,
        "random_collect_size": 500,
        "collect": {"n_sample": 16},
        "learn": {"update_per_collect": 3},
    },
}
# The achieved goal is something that the robot has to find first, and then to move by contact.
_WITH_OBJECT = {
    "nstep": 3,
    "her": {"candidates": 16, "imitation": 2.0},
    "model": {"encoder_hidden_size_list": [64, 64, 64]},
    "learn": {"learning_rate": 3e-3, "update_per_collect": 6},
}


def discount(task: Task) -> float:
    """A horizon of 100 steps, or of a short episode's length."""
    return round(1 - 1 / min(max(task.time_limit or 100, 20), 100), 4)


def _falling(start: float, end: float, steps: int) -> Tree:
    return {"type": "linear", "initial_value": start, "final_value": end, "decay_steps": steps}


def _hidden(task: Task) -> list[int]:
    """On a CPU, more updates of a small network beat fewer of a large one, until it cannot hold the observation."""
    numbers = sum(leaf.low.size for _, leaf in leaf_spaces(task.observation_space) if isinstance(leaf, spaces.Box))
    return [64, 64] if numbers <= 28 else [128, 128]


def _replaying(task: Task) -> Tree:
    return {
        "max_env_step": 500_000,
        "eval_every": 2_000,
        "env": {"collector_env_num": 32, "n_evaluator_episode": 20 if (task.time_limit or 1000) <= 200 else 10},
        "policy": {
            "discount_factor": discount(task),
            "normalize_observations": True,
            "normalize_rewards": True,
            "explore_until_rewarded": True,
            "random_collect_size": 1_000,
            "model": {"encoder_hidden_size_list": _hidden(task), "rescale_inputs": False},
            "learn": {
                "optimizer": "muon",
                "learning_rate": 7e-3,
                "learning_rate_factor": _falling(1.0, 0.2, 200_000),
                "betas": [0.9, 0.99],
                "weight_decay": 0.03,
                "weight_averaging": 0.01,
                "target_theta": 0.1,
                "update_per_collect": 2,
            },
            "collect": {"n_sample": 32},
            "other": {"replay_buffer": {"replay_buffer_size": 500_000, "max_megabytes": 1_000}},
        },
    }


def dqn(task: Task) -> Tree:
    exploration = {"path": "e_greedy", "epsilon_schedule": _falling(0.5, 0.01, 10_000), "max_hold": 100}
    policy = {"type": "batched_dqn", "exploration": exploration, "nstep": 4, "action_gap": 0.7}
    if (task.time_limit or 0) >= 1000:  # or a reward at the end of a long episode is out of sight
        policy["discount_factor"] = 0.995
    return merge(_replaying(task), {"policy": policy | {"learn": {"batch_size": 128}}})


def sac(task: Task) -> Tree:
    exploration = {
        "path": "e_greedy",
        "epsilon_schedule": _falling(0.3, 0.0, 20_000),
        "max_hold": 100,
        "continuous_exploration_policy_parameters": {"path": "continuous_entropy", "noise_timescales": PINK},
    }
    learn = {"batch_size": 256, "actor_update_freq": 2, "target_entropy": -0.5, "initial_temperature": 0.01}
    policy = {"type": "batched_sac", "exploration": exploration, "nstep": 3, "twin_minimum": False, "learn": learn}
    # LayerNorm keeps the critics sane without the pessimism of their minimum. In DQN it blurred close values.
    return merge(_replaying(task), {"policy": policy | {"model": {"layer_norm": True}}})


def with_falls(recipe: Tree) -> Tree:
    """For SAC where a wrong action ends the episode. Optimism, fast targets and lasting noise all cause falls."""
    exploration = {"continuous_exploration_policy_parameters": {"noise_timescales": PINK[:2]}}
    learn = {"learning_rate": 4e-3, "target_theta": 0.05, "update_per_collect": 3}
    policy = {"twin_minimum": True, "exploration": exploration, "learn": learn}
    return merge(recipe, {"env": {"n_evaluator_episode": 5}, "policy": policy})


def with_many_joints(recipe: Tree) -> Tree:
    """For SAC where nothing ends an episode. Held actions topple a body, which then learns to get along on its back."""
    policy = {
        "exploration": {"path": "continuous_entropy"},
        "random_collect_size": 5_000,
        "learn": {"initial_temperature": 0.1},
    }
    recipe = merge(recipe, {"policy": {"exploration": None}})
    return merge(recipe, {"env": {"collector_env_num": 8, "n_evaluator_episode": 5}, "policy": policy})


def ppo(task: Task) -> Tree:
    return {
        "max_env_step": 2_000_000,
        "eval_every": 4_096,
        "env": {"collector_env_num": 32, "n_evaluator_episode": 20},
        "policy": {
            "type": "batched_ppo",
            "discount_factor": discount(task),
            "normalize_observations": True,
            "normalize_rewards": True,
            "model": {"encoder_hidden_size_list": [64, 64], "layer_norm": True, "rescale_inputs": False},
            "learn": {
                "optimizer": "muon",
                "batch_size": 256,
                "learning_rate": 3e-3,
                "learning_rate_factor": _falling(1.0, 0.3, 500_000),
                "epoch_per_collect": 4,
                "entropy_weight": 0.003,
                "weight_averaging": 0.03,
                "grad_clip_value": 1.0,
            },
            "collect": {"n_sample": 1_024, "gae_lambda": 0.9},
        },
    }


def ppo_with_memory(task: Task) -> Tree:
    model = {"recurrent": True, "encoder_hidden_size_list": [64, 64]}
    return merge(ppo(task), {"policy": {"model": model}})


def ppo_on_grids(task: Task, codes: int) -> Tree:
    policy = {"model": {"grid_codes": codes}, "curiosity": "episodic", "learn": {"entropy_weight": 0.01}}
    return merge(ppo(task), {"policy": policy})


def with_images(recipe: Tree) -> Tree:
    """A convolution costs many times what the other layers do, so batches are smaller."""
    return merge(recipe, {"policy": {"learn": {"batch_size": 64, "learning_rate": 1e-3}}})


def with_few_steps(recipe: Tree, steps: int) -> Tree:
    """A small budget says that steps are dear, so more is learned from each."""
    factor = min(max(50_000 // steps, 1), 4)
    return merge(
        recipe, {"policy": {"learn": {"update_per_collect": factor * recipe["policy"]["learn"]["update_per_collect"]}}}
    )


def _is_at_rest(goal: Goal, steps: Transitions) -> bool:
    """Whether most steps leave the achieved goal where it was, on the scale of its way to the desired one."""
    (before, desired), after = goal.read(steps.obs), goal.read(steps.next_obs)[0]
    moves, ways = (np.linalg.norm(other - before, axis=1) for other in (after, desired))
    return bool(np.median(moves) <= 1e-3 * np.median(ways))


def with_goal(recipe: Tree, task: Task, goal: Goal, steps: Transitions, wishes: Mapping[str, Any]) -> Tree:
    """`steps` are random ones. They tell whether the reward is sparse, and whether an episode can end in failure."""
    achieved, desired = goal.read(steps.next_obs)
    best = float(np.max(goal.score(desired, desired)[0]))
    others = np.unique(np.concatenate([steps.reward, goal.score(achieved, desired[::-1])[0]]).astype(np.float32))
    others = others[others < np.float32(best)]
    recipe = merge(recipe, {"policy": {"her": {"candidates": 4}, "nstep": 1, "explore_until_rewarded": False}})
    if isinstance(task.action_space, spaces.Box):
        recipe = merge(recipe, _ROBOT)
        if _is_at_rest(goal, steps):
            recipe = merge(recipe, {"policy": _WITH_OBJECT})
    if wishes.get("policy.model.encoder") or wishes.get("policy.normalize_observations") is False:
        recipe["policy"].pop("relative_goals", None)
    if len(others) != 1:
        return recipe

    # Rewards become -1 and 0, so values count steps. Where an episode can fail, that would make failing pay.
    gamma, worst = min(recipe["policy"]["discount_factor"], 0.98), float(others[0])
    can_fail = bool(((steps.discount == 0) & ~goal.is_met(steps.next_obs)).any())
    shift, scale = 0.0 if can_fail else -best, 1 / (best - worst)
    low, high = (min((worst + shift) * scale, 0), max((best + shift) * scale, 0))
    policy: Tree = {
        "discount_factor": gamma,
        "normalize_rewards": False,
        "reward_shift": shift + 0.0,
        "reward_scale": scale,
    }
    if not any(key.startswith(_MOVE_THE_CLIP) and value is not None for key, value in wishes.items()):
        policy["target_clip"] = [round(bound / (1 - gamma), 4) for bound in (low, high)]
    env = {"judged_by": "success", "stop_value": 0.99, "n_evaluator_episode": 30, "evaluator_env_num": 10}
    if not isinstance(task.action_space, spaces.Box):
        env |= {"n_evaluator_episode": 200, "evaluator_env_num": None}
    return merge(recipe, {"env": env, "policy": policy})
