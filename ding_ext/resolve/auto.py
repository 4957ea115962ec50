"""`policy.type=auto`: picking a recipe from what an env's interface shows, never from its name."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gym import spaces

from ding_ext.auto import recipes
from ding_ext.auto.probe import goal_problem, probe
from ding_ext.core.encoding import is_grid, is_image
from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task, Transitions
from ding_ext.core.spaces import SlateSpace, leaf_spaces
from ding_ext.core.trees import at_path
from ding_ext.exploration.catalog import short_name
from ding_ext.policies.ppo import PPOPolicy
from ding_ext.policies.sac import SACPolicy
from ding_ext.resolve.arrays import run_and_envs
from ding_ext.resolve.experiment import Experiment
from ding_ext.settings.loading import merge
from ding_ext.settings.overrides import get

Tree = dict[str, Any]
_GRID_CODES = 16, 32  # the first that covers the codes that were seen, with room for some that were not
_FEW_JOINTS = 2
_LONGEST_EPISODE = 2_000
_NO_STEP_LIMIT = 10**9


class Choice(NamedTuple):
    tree: Tree  # the user's, over a recipe
    aside: str  # any remark on it
    probed: Transitions | None  # the random steps that it rests on, if it took any


def choose(tree: Tree, wishes: Mapping[str, Any], overridden: dict[str, bool]) -> Choice:
    """`wishes` are the user's own settings of the policy."""
    settings, envs = run_and_envs(tree, overridden)
    task = envs.task(settings.env.collector_env_num)
    grids = {path: leaf for path, leaf in leaf_spaces(task.observation_space) if is_grid(leaf)}
    steps = probe(envs) if grids or task.goal or SACPolicy.accepts(task.action_space) else None
    codes = None if wishes.get("policy.model.encoder") else _grid_codes(grids, steps)
    recipe, aside = _learner_recipe(task, codes, bool(wishes.get("policy.model.recurrent"))), ""

    if task.goal is not None and "nstep" in recipe["policy"] and wishes.get("policy.her", True) is not None:
        if steps is None or goal_problem(task.goal, steps):
            aside = " Hindsight is off, since the goals do not explain the rewards."
        else:
            recipe = recipes.with_goal(recipe, task, task.goal, steps, wishes)
    elif recipe["policy"]["type"] == "batched_sac" and steps is not None:
        if not steps.discount.all():
            recipe = recipes.with_falls(recipe)
        elif task.action_space.low.size > _FEW_JOINTS:
            recipe = recipes.with_many_joints(recipe)
    if any(is_image(leaf) for _, leaf in leaf_spaces(task.observation_space)) and not codes:
        recipe = recipes.with_images(recipe)
    elif "max_env_step" in tree and "nstep" in recipe["policy"]:
        recipe = recipes.with_few_steps(recipe, settings.max_env_step)

    threshold = envs.survey.reward_threshold
    if "max_env_step" not in tree and settings.max_seconds is not None:
        recipe["max_env_step"] = _NO_STEP_LIMIT
    elif "max_env_step" not in tree and threshold is not None and "stop_value" not in recipe["env"]:
        recipe["env"] |= {"stop_value": threshold, "stop_margin": 1.0}
    if tree["env"].get("stop_value") is not None:  # the user's own mark is met as it stands
        recipe["env"].pop("stop_margin", None)
    if tree["env"].get("judged_by", judged_by := recipe["env"].get("judged_by", "return")) != judged_by:
        recipe["env"].pop("stop_value", None)  # it is in the other figure's units
    if task.time_limit is None:  # an untrained policy may never end an episode
        recipe["env"]["max_eval_steps"] = _LONGEST_EPISODE
    return Choice(merge(recipe, tree | {"policy": {}}), aside, steps)


def _learner_recipe(task: Task, codes: int | None, recurrent: bool) -> Tree:
    space = task.action_space
    if isinstance(space, SlateSpace):
        from ding_ext.recommenders.slateq.recipe import recipe

        return recipe(task)
    if not PPOPolicy.accepts(space):
        raise ConfigError(
            f"No learner takes the actions {space}. Give the env one Discrete, MultiDiscrete, MultiBinary or Box "
            "with env.wrappers, or write a learner of your own."
        )
    if codes:
        return recipes.ppo_on_grids(task, codes)
    if recurrent:
        return recipes.ppo_with_memory(task)
    if isinstance(space, spaces.Discrete):
        return recipes.dqn(task)
    return recipes.sac(task) if SACPolicy.accepts(space) else recipes.ppo(task)


def _grid_codes(grids: Mapping[Any, spaces.Box], steps: Transitions | None) -> int | None:
    """A picture uses the range of a byte. A grid whose values all stay small holds codes."""
    if not grids or steps is None:
        return None
    seen = [at_path(steps.next_obs, path).astype(float) - space.low for path, space in grids.items()]
    highest = max(codes.max() for codes in seen)  # counted from the low bound, as the one-hots are
    return next((codes for codes in _GRID_CODES if 0 < highest < codes - 4), None)


def headline(experiment: Experiment) -> str:
    policy, settings = experiment.config["policy"], experiment.settings
    features = {
        "hindsight": policy.get("her"),
        "curiosity": policy.get("curiosity"),
        "memory": get(policy, "model.recurrent"),
        "one-hot grid codes": get(policy, "model.grid_codes"),
        "a second core": settings.env_manager.overlap,
    }
    parts = [short_name(policy["exploration"]["path"]), *(name for name, used in features.items() if used)]
    budgets = [] if settings.max_env_step == _NO_STEP_LIMIT else [f"{settings.max_env_step:,} steps"]
    budgets += [] if settings.max_seconds is None else [f"{settings.max_seconds:g} s"]
    line = f"auto picked {policy['type']} with {', '.join(parts)}, for a budget of {' or '.join(budgets)}"
    if settings.env.has_threshold:
        line += f", or until the {settings.env.judged_by} reaches {settings.env.stop_value:g}"
    return line + "."
