"""Each learner's settings, as parts of a config. Every rule has its reason beside it."""

import math
from collections.abc import Mapping
from typing import Any

from ding_ext.auto.evidence import Evidence, action_size
from ding_ext.core.actions import is_quantity
from ding_ext.core.encoding import Encoder, Numbers
from ding_ext.core.spaces import leaf_spaces
from ding_ext.settings.overrides import merge

Tree = dict[str, Any]
_PINK = [1, 4, 16, 64]  # noise with as much power in each of these spans of steps
_UPDATE_SECONDS = 0.006  # a generous guess at a small network's update, for weighing a measured step against
CRITIC_WARMUP = 5  # rollouts
_ROUNDS_OF_A_SEARCH = 1_000  # that a budget of steps should allow
_USUAL_EPISODE = 128  # steps, where no episode was seen to end


def discount(seen: Evidence) -> float:
    """A horizon of 100 steps, or of a short episode. With a longer one, doing nothing safely outweighs a risky gain."""
    return round(1 - 1 / _between(20, seen.task.time_limit or 100, 100), 4)


def falling(start: float, end: float, steps: float) -> Tree:
    return {"type": "linear", "initial_value": start, "final_value": end, "decay_steps": max(int(steps), 1)}


def dqn(seen: Evidence) -> Tree:
    """Random actions are held for a while, so that they get somewhere."""
    exploration = {
        "path": "e_greedy",
        "epsilon_schedule": falling(0.5, 0.01, min(10_000, seen.steps / 2)),
        "max_hold": 100,
    }
    policy = {"type": "batched_dqn", "exploration": exploration, "nstep": 4, "action_gap": 0.7}
    # Twice the updates reach a threshold sooner, but end less steadily, and under a budget the end is what counts.
    least = 1 / 16 if seen.has_images or math.isfinite(seen.steps) else 1 / 8
    return merge(_replaying(seen, batch_size=128, least=least), {"policy": policy})


def sac(seen: Evidence) -> Tree:
    """Where rewards guide it, its own entropy explores. Where they do not, it takes lasting noise and held actions."""
    # A step earns about a hundredth of a scaled return, and nothing is learned while entropy outweighs that. Actions
    # with several dimensions need that wait, since they have more poor optima to settle in.
    temperature = 0.01 if seen.is_sparse else min(action_size(seen.task.action_space) ** 2, 10) / 100
    learn = {"target_entropy": -0.5, "initial_temperature": temperature}
    return merge(_actor_critic(seen, "continuous_entropy"), {"policy": {"type": "batched_sac", "learn": learn}})


def td3(seen: Evidence) -> Tree:
    policy = {"type": "batched_td3", "learn": {"action_penalty": 0.01}}
    return merge(_actor_critic(seen, "additive_noise"), {"policy": policy})


def ppo(seen: Evidence) -> Tree:
    recipe = {
        "max_env_step": 2_000_000,
        "eval_every": 4_096,
        "env": {"collector_env_num": int(_between(1, seen.steps / 100, 32)), "n_evaluator_episode": 20},
        "policy": {
            "type": "batched_ppo",
            "discount_factor": discount(seen),
            "normalize_observations": True,
            "normalize_rewards": True,
            "model": {"encoder_hidden_size_list": _hidden(seen), "layer_norm": True, "rescale_inputs": False},
            "learn": {
                "optimizer": "muon",
                "batch_size": 64 if seen.has_images else _rows(256, seen),
                "learning_rate": 1e-3 if seen.has_images else 3e-3,
                "learning_rate_factor": falling(1.0, 0.3, 500_000),
                "epoch_per_collect": 4,
                "entropy_weight": 0.003,
                "weight_averaging": 0.03,
                "grad_clip_value": 1.0,
            },
            "collect": {"n_sample": int(_between(1, seen.steps / 10, 1_024)), "gae_lambda": 0.9},
        },
    }
    if seen.grid_codes:  # observations recur exactly, so a first visit means something
        policy = {"model": {"grid_codes": seen.grid_codes}, "curiosity": "episodic", "learn": {"entropy_weight": 0.01}}
        return merge(recipe, {"policy": policy})
    return recipe


def ppo_under_chance(seen: Evidence, memory: bool) -> Tree:
    """A few percent must show through the noise. So batches are large, and all rates fall to zero."""
    # Envs that start together stay in step, and a learner that sees one part of the episode at a time forgets the rest.
    length = seen.episode_length if math.isfinite(seen.episode_length) else _USUAL_EPISODE
    span = _between(32, math.ceil(length) + seen.vectorised, 512)
    # Enough rollouts for values to spread, and beyond that the larger the better.
    n_sample = _between(16, seen.steps / 50, 6_144 if seen.vectorised else 2_048)
    envs = int(_between(1, max(round(n_sample / span), min(16, n_sample // 32)), 256))
    usual_steps = 2_000_000 if seen.vectorised else 500_000
    steps = seen.steps if math.isfinite(seen.steps) else usual_steps
    continuous = [is_quantity(leaf) for _, leaf in leaf_spaces(seen.task.action_space)]
    policy = {
        # No discount where episodes really end. Where they are only cut, a step has half of one ahead of it.
        "discount_factor": 1.0 if seen.terminates else round(1 - 1 / _between(20, length / 2, 100), 4),
        "discount_cuts": seen.terminates,
        "normalize_rewards": False,
        "normalize_values": True,
        "model": {"layer_norm": False},
        "learn": {
            "batch_size": _rows(64 * int(_between(8, seen.steps / 48_000, 16)), seen),  # more if 3,000 updates remain
            "epoch_per_collect": 4 if seen.vectorised else 6,  # a step in Python costs more than its share of a pass
            "learning_rate": round(_between(5e-3, 1e-2 * math.sqrt(500_000 / steps), 1e-2), 4),  # less in a long run
            "weight_decay": 0.03,  # or the weights grow, and the policy learns the noise
            "learning_rate_factor": None,
            "anneal": True,
            "betas": [0.9, 0.99],
            "entropy_weight": 0.05,  # or it settles on the first rule that it finds
            "entropy_in_reward": not any(continuous),
            # The spread of continuous actions is what shows their slope. Under limits, it would misstate their use.
            "entropy_fade": 0.7 if all(continuous) and not seen.task.limits else 1.0,
            "weight_averaging": None,
        },
        # The critic's guess is less noisy than later rewards, unless what matters is only in a memory.
        "collect": {
            "n_sample": int(min(envs * span, max(seen.steps / 20, envs))),
            "gae_lambda": 0.8 if memory else 0.3,
        },
    }
    if not seen.has_chance:  # then later rewards tell the truth, and there is no noise to settle on too soon
        calm = {"batch_size": _rows(256, seen), "learning_rate": 5e-3, "entropy_weight": 0.005}
        policy = merge(policy, {"discount_factor": discount(seen), "learn": calm, "collect": {"gae_lambda": 0.9}})
    env = {"collector_env_num": envs, "n_evaluator_episode": 256 if seen.vectorised else 32}
    return merge(ppo(seen), {"max_env_step": usual_steps, "env": env, "policy": policy})


def search(seen: Evidence) -> Tree:
    """Each member plays more episodes where returns are noisy and a step of many envs costs little more than one's."""
    length = min(seen.episode_length, 1_000)
    affordable = (seen.max_steps or math.inf) / length / _ROUNDS_OF_A_SEARCH
    envs = int(_between(8, affordable, (256 if seen.has_chance else 32) if seen.vectorised else 16))
    policy = {"type": "policy_search", "population": int(_between(16, envs / 4, 64))}
    env = {"collector_env_num": envs, "n_evaluator_episode": 20}
    return {"max_env_step": 125_000 * envs, "eval_every": 4_096, "env": env, "policy": policy}


def from_a_rule(recipe: Tree, rule: str) -> Tree:
    """Near a good policy, a critic's errors outweigh the gains. So it is fitted first, and trusted less."""
    policy = recipe["policy"]
    if "learn" in policy:
        learn, decay = policy["learn"], policy["collect"]["gae_lambda"]
        gentle = {"learning_rate": learn["learning_rate"] / 3, "entropy_weight": learn["entropy_weight"] / 3}
        policy = {"learn": gentle | {"critic_warmup": CRITIC_WARMUP}, "collect": {"gae_lambda": max(decay, 0.7)}}
    return merge(recipe, {"init_from": rule, "policy": policy})


def after_a_log(seen: Evidence, earlier: Mapping[str, Any]) -> Tree:
    """IQL, with the `earlier` policy's networks. Its rounds are broad, as the log that steadied its values is gone."""
    recipe = _replaying(seen, batch_size=256)
    n_sample = recipe["env"]["collector_env_num"] * int(_between(1, seen.steps / 1_000, 64))
    learn = {"learning_rate": 2e-3, "target_theta": 0.1, "update_per_collect": max(n_sample // 16, 1)}
    policy = {key: earlier[key] for key in ("normalize_observations", "model", "learn")}
    policy |= {key: earlier[key] for key in ("action_values", "exploration") if earlier.get("action_values")}
    policy |= {"type": "iql", "collect": {"n_sample": n_sample}, "other": recipe["policy"]["other"]}
    policy["discount_factor"] = earlier["discount_factor"] if earlier["type"] == "iql" else discount(seen)
    return recipe | {"max_env_step": 200_000, "policy": merge(policy, {"learn": learn})}


def _replaying(seen: Evidence, batch_size: int, least: float = 1 / 16) -> Tree:
    """`least` is the fewest updates for each step."""
    # Fewer envs where episodes are long, so that each sees a good number of them.
    episodes_each = seen.steps / (16 * min(seen.episode_length, 1_000))
    envs = int(min(_between(8, episodes_each, 32), max(seen.steps / 100, 1)))
    n_sample = envs * int(_between(1, min(32, seen.steps / 50) // envs, 32))
    settles = seen.has_chance or math.isfinite(seen.steps)  # a budget of the user's is spent whole, so its end is known
    warm_up = int(min(max(1_000, 800 * action_size(seen.task.action_space)), seen.steps / 6))
    return {
        "max_env_step": 500_000,
        "eval_every": 2_000,
        "env": {"collector_env_num": envs, "n_evaluator_episode": 20 if (seen.task.time_limit or 1000) <= 200 else 10},
        "policy": {
            "discount_factor": discount(seen),
            "normalize_observations": True,
            "normalize_rewards": True,
            "explore_until_rewarded": True,
            "random_collect_size": warm_up,
            "model": {"encoder_hidden_size_list": _hidden(seen), "rescale_inputs": False},
            "learn": {
                "optimizer": "muon",
                "batch_size": 64 if seen.has_images else batch_size,  # a convolution costs many times as much
                "learning_rate": 1e-3 if seen.has_images else 7e-3,
                "learning_rate_factor": None if settles else falling(1.0, 0.2, 200_000),
                "anneal": settles,
                "betas": [0.9, 0.99],
                "weight_decay": 0.03,
                "weight_averaging": 0.01,
                "target_theta": 0.1,
                "update_per_collect": updates(seen, n_sample, least),
            },
            "collect": {"n_sample": n_sample},
            "other": {"replay_buffer": {"replay_buffer_size": 500_000, "max_megabytes": 1_000}},
        },
    }


def updates(seen: Evidence, steps: int, least: float) -> int:
    """For so many steps: more where a step is dear, so that updates take about as long, or where there are few."""
    by_clock = min((seen.step_seconds or 0) / _UPDATE_SECONDS, 4)
    by_count = least * _between(1, 50_000 // (seen.max_steps or math.inf), 4)
    return max(round(steps * (least if seen.has_images else max(by_clock, by_count))), 1)


def _actor_critic(seen: Evidence, noise: str) -> Tree:
    exploration: Tree = {"path": noise}
    if seen.is_sparse:
        exploration = {
            "path": "e_greedy",
            "epsilon_schedule": falling(0.3, 0.0, min(20_000, seen.steps / 2)),
            "max_hold": 100,
            "continuous_exploration_policy_parameters": {"path": noise, "noise_timescales": _PINK},
        }
    # LayerNorm keeps the critics sane without the pessimism of their minimum. That is needed only where an action can
    # end the episode (Lee et al. 2025).
    policy = {"exploration": exploration, "nstep": 3, "twin_minimum": seen.terminates, "model": {"layer_norm": True}}
    return merge(_replaying(seen, batch_size=256), {"policy": policy | {"learn": {"actor_update_freq": 2}}})


def _rows(usual: int, seen: Evidence) -> int:
    """Of a batch that costs as much as so many usual ones."""
    return max(int(usual / seen.row_cost), 16)


def _hidden(seen: Evidence) -> list[int]:
    """On a CPU, more updates of a small network beat fewer of a large one, while it has two units for each number."""
    segments = Encoder(seen.task.observation_space, grid_codes=seen.grid_codes).segments  # codes are no numbers
    numbers = sum(each.width for each in segments if isinstance(each, Numbers))
    return [int(_between(64, 32 * math.ceil(numbers / 16), 256))] * 2


def _between(low: float, value: float, high: float) -> float:
    return min(max(value, low), high)
