"""Playing a policy, and recording what happened as a control log."""

from collections.abc import Iterator

import numpy as np

from ding_ext.control_logs.log import column_names
from ding_ext.core.actions import ActionScale
from ding_ext.core.protocols import Task, Transitions, VectorEnv
from ding_ext.core.randomness import PrivateGlobals, derive_seed
from ding_ext.core.spaces import leaf_spaces
from ding_ext.core.trees import Tree, at_path, clear_rows
from ding_ext.envs.stepping import checked_reset, checked_step
from ding_ext.policies import Policy
from ding_ext.policies.rule import RulePolicy
from ding_ext.settings.run import MAX_EPISODES

Columns = dict[str, np.ndarray]


def play_log(policy: Policy, envs: VectorEnv, episodes: int, seed: int, max_steps: int) -> Iterator[Columns]:
    """One whole episode of each env at a time, as taking the first ones to end would favour the short ones."""
    count, first, seed = envs.task.num_envs, seed * MAX_EPISODES, derive_seed(seed, "log")  # ids differ between seeds
    policy = policy.for_evaluation(derive_seed(seed, "policy"))
    for played in range(0, episodes, count):
        playing, memory, steps = np.arange(count) < episodes - played, None, list[Columns]()
        if isinstance(policy, RulePolicy):
            policy.playing = playing
        with PrivateGlobals(derive_seed(seed, "globals", played) % 2**31):
            checked_reset(envs, derive_seed(seed, "envs", played))
            while playing.any() and len(steps) < max_steps:
                envs.rest(~playing)
                actions, extras = policy.compute_actions(envs.obs, memory)
                step = checked_step(envs, actions)
                memory = clear_rows(extras.get("state"), step.done)
                columns = {"episode": first + played + np.arange(count), "step": np.full(count, len(steps))}
                steps.append({name: x[playing] for name, x in (columns | _columns(envs.task, step)).items()})
                playing &= ~step.done
        order = np.concatenate([step["episode"] for step in steps]).argsort(kind="stable")
        yield {name: np.concatenate([step[name] for step in steps])[order] for name in steps[0]}


def _columns(task: Task, step: Transitions) -> Columns:
    own, rescaled = task.interface[:2]
    action = ActionScale(own).to_env(step.action.reshape(len(step.done), -1)) if rescaled else step.action
    columns = _spread("obs", task, step.obs) | _spread("action", task, action)
    return columns | {"reward": step.reward, "terminated": (step.done & (step.discount == 0)).astype(np.int8)}


def _spread(part: str, task: Task, batch: Tree) -> Columns:
    paths = dict(leaf_spaces(task.observation_space if part == "obs" else task.action_space))
    names, arrays = column_names(part, task), [at_path(batch, path) for path in paths]
    return dict(zip(names, (column for array in arrays for column in array.reshape(len(array), -1).T), strict=True))
