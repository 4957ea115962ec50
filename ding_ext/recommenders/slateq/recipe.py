"""What `policy.type=auto` picks for slates."""

from typing import Any

from ding_ext.core.protocols import Task
from ding_ext.exploration import LinearSchedule

STEPS = 800_000
_ENVS = 256


def recipe(task: Task) -> dict[str, Any]:
    """A part of a config."""
    # Sessions that end by themselves need no discount. One that only a time limit ends may go on for ever.
    discount = 1.0 if task.time_limit is None else round(task.time_limit / (task.time_limit + 2), 6)
    epsilon = LinearSchedule(initial_value=0.5, final_value=0.05, decay_steps=STEPS // 4)
    policy = {
        "type": "slateq",
        "exploration": {"epsilon_schedule": epsilon.model_dump()},
        "discount_factor": discount,
        "click_history": True,
        "standardize_documents": True,
        "standardize_rewards": True,
        "reward_scale": 0.25,
        # With no use of the bounds, the same weights serve a log's spaces and a simulator's.
        "model": {"encoder_hidden_size_list": [128], "rescale_inputs": False},
        "learn": {
            "batch_size": 512,
            "learning_rate": 4e-3,
            "learning_rate_factor": LinearSchedule(initial_value=1, final_value=0.02, decay_steps=STEPS).model_dump(),
            "weight_decay": 0.1,
            "target_theta": 0.2,
            "update_per_collect": 1,
        },
        "collect": {"n_sample": _ENVS},
        "other": {"replay_buffer": {"replay_buffer_size": 200_000, "max_megabytes": 600}},
    }
    env = {"collector_env_num": _ENVS, "n_evaluator_episode": 512}
    return {"max_env_step": STEPS, "eval_every": STEPS // 4, "env": env, "policy": policy}
