"""Picking a learner and a budget, and saying why."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gym import spaces

from ding_ext.auto import recipes
from ding_ext.auto.evidence import Evidence
from ding_ext.auto.goals import with_hindsight
from ding_ext.auto.probe import goal_problem
from ding_ext.auto.recipes import Tree
from ding_ext.control_logs.recipe import CLONING, IQL
from ding_ext.core.errors import ConfigError
from ding_ext.core.spaces import SlateSpace
from ding_ext.policies.parts.critics import is_bounded_box
from ding_ext.policies.ppo import PPOPolicy
from ding_ext.recommenders.slateq.recipe import recipe as slateq_recipe
from ding_ext.settings.run import RunSettings

AUTO = "auto"
_REPLAYING = {"batched_dqn": recipes.dqn, "batched_sac": recipes.sac, "batched_td3": recipes.td3}
LEARNERS = AUTO, "batched_ppo", "slateq", *_REPLAYING  # those whose settings can be derived
NO_STEP_LIMIT = 10**9
_FEW_STEPS = 20_000  # too few to use each only once


class Choice(NamedTuple):
    recipe: Tree  # a part of a config, which the user's own goes on top of
    reasons: list[str]  # sentences


def choose(seen: Evidence, learner: str, overrides: Mapping[str, Any], earlier: Mapping[str, Any] = {}) -> Choice:
    """`learner` is one of LEARNERS. `overrides` are the user's own settings of the policy, and `earlier` those of the
    run whose weights it starts from.
    """
    if learner == AUTO and earlier.get("type") in (IQL, CLONING):
        return Choice(recipes.after_a_log(seen, earlier), ["It goes on from a log, close to what it did before."])
    memory = bool(overrides.get("policy.model.recurrent"))
    learner, reason = _pick(seen, memory, overrides) if learner == AUTO else (learner, "")
    reasons = [reason] if reason else []
    if learner == "slateq":
        return Choice(slateq_recipe(seen.task), reasons)
    if learner == "batched_ppo":
        # Limits need a policy that has settled, as noise does.
        if (seen.has_chance or seen.task.limits) and not seen.grid_codes:
            rates = "Batches are large, and the learning rate and exploration fall to zero over the budget."
            return Choice(recipes.ppo_under_chance(seen, memory), [*reasons, rates])
        recipe = recipes.ppo(seen)
        if overrides.get("policy.model.encoder"):
            recipe["policy"]["model"].pop("grid_codes", None)
        return Choice(recipe, reasons)
    recipe = _REPLAYING[learner](seen)
    if (goal := seen.task.goal) is not None and overrides.get("policy.her", True) is not None:
        if seen.probe is None or goal_problem(goal, seen.probe):
            return Choice(recipe, [*reasons, "Hindsight is off, since the goals do not explain the rewards."])
        recipe = with_hindsight(recipe, seen, goal, seen.probe.steps, overrides)
        reasons.append("The env has goals, so every episode is replayed with goals that it did reach.")
    elif seen.is_sparse:
        reasons.append("Rewards did not depend on the state at first, so it explores with lasting random actions.")
    return Choice(recipe, reasons)


def _pick(seen: Evidence, memory: bool, overrides: Mapping[str, Any]) -> tuple[str, str]:
    space = seen.task.action_space
    if isinstance(space, SlateSpace):
        return "slateq", "The actions are slates."
    if not PPOPolicy.accepts(space):
        raise ConfigError(f"No learner takes the actions {space}. Change them with env.wrappers, or write your own.")
    replaying = "batched_dqn" if isinstance(space, spaces.Discrete) else "batched_sac" if is_bounded_box(space) else ""
    only_ppo = {
        "these actions": not replaying,
        "limits": seen.task.limits,
        "lists": seen.has_lists or seen.task.choose_from,
        "memory": memory,
    }
    if needs := [name for name, needed in only_ppo.items() if needed]:
        return "batched_ppo", f"PPO is the learner for {' and '.join(needs)}."
    if seen.grid_codes and not overrides.get("policy.model.encoder"):
        return "batched_ppo", "The observation is a grid of codes, so new ones in an episode earn a bonus."
    if not seen.has_chance:
        return replaying, "The same actions gave much the same outcomes, so each step is worth replaying."
    if seen.steps < _FEW_STEPS:
        return replaying, "Outcomes are noisy, but the budget allows few steps, so each is replayed."
    return "batched_ppo", "Outcomes are noisy, and the budget allows enough steps to average that out."


def with_budget(recipe: Tree, seen: Evidence, env: Mapping[str, Any], threshold: float | None) -> Tree:
    """`env` is the user's own section. A budget of the user's is spent whole."""
    own = recipe["env"]
    if seen.max_steps is None and seen.max_seconds is not None:
        recipe["max_env_step"] = NO_STEP_LIMIT
    elif seen.max_steps is None and threshold is not None:
        own.setdefault("stop_value", threshold)
    if env.get("judged_by", judged_by := own.get("judged_by", "return")) != judged_by:
        own.pop("stop_value", None)  # it is in the other metric's units
    if seen.max_seconds is not None:
        recipe["eval_every"] = int(min(recipe["eval_every"], max(seen.steps / 4, 1)))
    return recipe


def headline(learner: str, choice: Choice, settings: RunSettings, picked: bool) -> str:
    budgets = [] if settings.max_env_step == NO_STEP_LIMIT else [f"{settings.max_env_step:,} steps"]
    budgets += [] if settings.max_seconds is None else [f"{settings.max_seconds:g} s"]
    line = f"auto {'picked' if picked else 'set up'} {learner}, for a budget of {' or '.join(budgets)}"
    if settings.env.has_threshold:
        line += f", or until the {settings.env.judged_by} reaches {settings.env.stop_value:g}"
    return " ".join([f"{line}.", *choice.reasons])
