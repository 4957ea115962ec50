"""Playing a policy, and recording what happened as a control log."""

from collections.abc import Callable, Iterator

import numpy as np

from ding_ext.control_logs.log import column_names
from ding_ext.core.actions import ActionScale
from ding_ext.core.protocols import Task, Transitions, VectorEnv
from ding_ext.core.randomness import derive_seed
from ding_ext.core.spaces import leaf_spaces
from ding_ext.core.trees import Tree, at_path
from ding_ext.evaluation.episodes import Stage
from ding_ext.policies import Policy
from ding_ext.settings.run import MAX_EPISODES

Columns = dict[str, np.ndarray]


def play_log(
    policy: Policy,
    envs: VectorEnv,
    episodes: int,
    seed: int,
    max_steps: int,
    make_one: Callable[[], VectorEnv] | None = None,
) -> Iterator[Columns]:
    stage, played = Stage(envs, make_one=make_one), derive_seed(seed, "log")
    for rows in stage.record(policy, played, episodes, max_steps, lambda step, _: _columns(envs.task, step)):
        yield rows | {"episode": seed * MAX_EPISODES + rows["episode"]}  # so that logs of two seeds can be joined


def _columns(task: Task, step: Transitions) -> Columns:
    own, rescaled = task.interface[:2]
    action = ActionScale(own).to_env(step.action.reshape(len(step.done), -1)) if rescaled else step.action
    columns = _spread("obs", task, step.obs) | _spread("action", task, action)
    ends = {"terminated": step.done & (step.discount == 0), "truncated": step.done & (step.discount != 0)}
    return columns | {"reward": step.reward} | {name: flags.astype(np.int8) for name, flags in ends.items()}


def _spread(part: str, task: Task, batch: Tree) -> Columns:
    paths = dict(leaf_spaces(task.observation_space if part == "obs" else task.action_space))
    names, arrays = column_names(part, task), [at_path(batch, path) for path in paths]
    return dict(zip(names, (column for array in arrays for column in array.reshape(len(array), -1).T), strict=True))
