"""The few learners that are worth a race on an env, and why."""

from collections.abc import Sequence

from gym import spaces

from ding_ext.auto import items, recipes
from ding_ext.auto.evidence import Evidence
from ding_ext.auto.goals import with_hindsight
from ding_ext.auto.probe import goal_problem
from ding_ext.auto.recipes import Tree
from ding_ext.control_logs.recipe import CLONING, IQL
from ding_ext.core.errors import ConfigError
from ding_ext.core.spaces import SlateSpace
from ding_ext.plan.overriding import AUTO
from ding_ext.plan.request import Request
from ding_ext.plan.source import Candidate, Plan
from ding_ext.policies.parts.critics import is_bounded_box
from ding_ext.policies.ppo import PPOPolicy
from ding_ext.recommenders.slateq.recipe import recipe as slateq_recipe
from ding_ext.runs.weights import read_weights

PPO = "batched_ppo"
_REPLAYING = {"batched_dqn": recipes.dqn, "batched_sac": recipes.sac, "batched_td3": recipes.td3}
LEARNERS = AUTO, PPO, "slateq", *_REPLAYING  # those whose settings can be derived
NO_STEP_LIMIT = 10**9
_FEW_STEPS = 20_000  # too few to use each only once


def candidates(seen: Evidence, request: Request, threshold: float | None) -> list[Candidate]:
    """The favourite first. `threshold` is the return at which the env's authors call it solved."""
    return [each._replace(recipe=_with_budget(each.recipe, seen, request, threshold)) for each in _field(seen, request)]


def _field(seen: Evidence, request: Request) -> list[Candidate]:
    changes, start = request.policy_changes or {}, request.settings.init_from
    if request.learner != AUTO:
        return [_derived(request.learner, "", seen, changes)]
    if start and (earlier := read_weights(start).config["policy"])["type"] in (IQL, CLONING):
        return [Candidate(IQL, recipes.after_a_log(seen, earlier), "It goes on from a log, close to what it did.")]
    return [*items.candidates(seen), _derived(*_likeliest(seen, changes), seen, changes)]


def _derived(learner: str, reason: str, seen: Evidence, changes: Tree) -> Candidate:
    """`changes` are the user's own settings of the policy."""
    if learner == "slateq":
        return Candidate(learner, slateq_recipe(seen.task), reason)
    if learner == PPO and (seen.has_chance or seen.task.limits) and not seen.grid_codes:
        # Limits need a policy that has settled, as noise does.
        return Candidate(learner, recipes.ppo_under_chance(seen, bool(changes.get("policy.model.recurrent"))), reason)
    if learner == PPO:
        recipe = recipes.ppo(seen)
        if changes.get("policy.model.encoder"):
            recipe["policy"]["model"].pop("grid_codes", None)
        return Candidate(learner, recipe, reason)
    recipe = _REPLAYING[learner](seen)
    if (goal := seen.task.goal) is not None and changes.get("policy.her", True) is not None:
        if seen.probe is None or goal_problem(goal, seen.probe):
            return Candidate(learner, recipe, f"{reason} Hindsight is off, since the goals do not explain the rewards.")
        recipe = with_hindsight(recipe, seen, goal, seen.probe.steps, changes)
        reason += " The env has goals, so every episode is replayed with goals that it did reach."
    elif seen.is_sparse:
        reason += " Rewards did not depend on the state at first, so it explores with lasting random actions."
    return Candidate(learner, recipe, reason)


def _likeliest(seen: Evidence, changes: Tree) -> tuple[str, str]:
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
        "memory": changes.get("policy.model.recurrent"),
    }
    if needs := [name for name, needed in only_ppo.items() if needed]:
        return PPO, f"PPO is the learner for {' and '.join(needs)}."
    if seen.grid_codes and not changes.get("policy.model.encoder"):
        return PPO, "The observation is a grid of codes, so new ones in an episode earn a bonus."
    if not seen.has_chance:
        return replaying, "The same actions gave much the same outcomes, so each step is worth replaying."
    if seen.steps < _FEW_STEPS:
        return replaying, "Outcomes are noisy, but the budget allows few steps, so each is replayed."
    return PPO, "Outcomes are noisy, and the budget allows enough steps to average that out."


def _with_budget(recipe: Tree, seen: Evidence, request: Request, threshold: float | None) -> Tree:
    """A budget of the user's is spent whole."""
    own = recipe["env"]
    if seen.max_steps is None and seen.max_seconds is not None:
        recipe["max_env_step"] = NO_STEP_LIMIT
    elif seen.max_steps is None and threshold is not None:
        own.setdefault("stop_value", threshold)
    if request.given("env.judged_by") not in (None, own.get("judged_by", "return")):
        own.pop("stop_value", None)  # it is in the other metric's units
    if seen.max_seconds is not None:
        recipe["eval_every"] = int(min(recipe["eval_every"], max(seen.steps / 4, 1)))
    return recipe


def headline(plans: Sequence[Plan], picked: bool) -> str:
    settings, names = plans[0].settings, [plan.name for plan in plans]
    budgets = [] if settings.max_env_step == NO_STEP_LIMIT else [f"{settings.max_env_step:,} steps"]
    budgets += [] if settings.max_seconds is None else [f"{settings.max_seconds:g} s"]
    field = f"races {', '.join(names[:-1])} and" if len(plans) > 1 else "picked" if picked else "set up"
    line = f"auto {field} {names[-1]}, for a budget of {' or '.join(budgets)}"
    if settings.env.has_threshold:
        line += f", or until the {settings.env.judged_by} reaches {settings.env.stop_value:g}"
    if len(plans) == 1:
        return f"{line}. {plans[0].reason.strip()}".strip()
    return "\n".join([f"{line}.", *(f"  {plan.name}: {plan.reason}" for plan in plans)])
