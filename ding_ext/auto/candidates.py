"""The few learners that are worth a race on an env, and why."""

import math
from collections.abc import Sequence

from gym import spaces

from ding_ext.auto import items, recipes
from ding_ext.auto.evidence import Evidence
from ding_ext.auto.goals import with_hindsight
from ding_ext.auto.probe import goal_problem
from ding_ext.auto.recipes import Tree
from ding_ext.control_logs.recipe import CLONING, IQL
from ding_ext.core.actions import is_quantity
from ding_ext.core.encoding import Encoder
from ding_ext.core.errors import ConfigError
from ding_ext.core.spaces import ListSpace, SlateSpace
from ding_ext.plan.overriding import AUTO
from ding_ext.plan.request import Request
from ding_ext.plan.source import Candidate, Plan
from ding_ext.policies.parts.critics import is_bounded_box
from ding_ext.policies.parts.hybrid import distribution_for
from ding_ext.policies.ppo import PPOPolicy
from ding_ext.policies.rule import is_rule
from ding_ext.recommenders.slateq.recipe import recipe as slateq_recipe
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.trust import check_inherited
from ding_ext.runs.weights import locate, read_weights
from ding_ext.settings.overrides import merge
from ding_ext.training.race import CLONE

PPO, SEARCH = "batched_ppo", "policy_search"
_REPLAYING = {"batched_dqn": recipes.dqn, "batched_sac": recipes.sac, "batched_td3": recipes.td3}
LEARNERS = AUTO, PPO, items.ITEM_PPO, SEARCH, "slateq", *_REPLAYING  # those whose settings can be derived
NO_STEP_LIMIT = 10**9
_FEW_STEPS = 20_000  # too few to use each only once
_FEW_NUMBERS = 24  # in an observation. A flat policy learns them in time, and needs no items to be alike
_FEWEST_EPISODES = 250  # with which a search gets anywhere
_MOST_WEIGHTS = 1_000  # of a linear policy. An evolution strategy's progress falls with their number
_SEARCHES = "A linear policy is small enough to search for by whole returns, which no discount or critic distorts."
_CLONES = "It starts as the rule's clone, and improves on it in small steps."


def candidates(seen: Evidence, request: Request, threshold: float | None) -> list[Candidate]:
    """The favourite first. `threshold` is the return at which the env's authors call it solved."""
    field = _field(seen, request)
    shared = {"env": {"n_evaluator_episode": field[0].recipe["env"]["n_evaluator_episode"]}}
    shared["env"] |= {"cuts_end": True} if seen.probe and seen.probe.has_own_clock else {}
    return [each._replace(recipe=_with_budget(merge(each.recipe, shared), seen, request, threshold)) for each in field]


def as_configured(request: Request) -> list[Candidate]:
    """For a config with a policy of its own. It gets only what a start from a rule needs."""
    if request.learner not in (PPO, items.ITEM_PPO) or not is_rule(request.settings.init_from):
        return []
    return _with_clone(Candidate(request.learner, {"policy": {"learn": {"critic_warmup": recipes.CRITIC_WARMUP}}}))


def _field(seen: Evidence, request: Request) -> list[Candidate]:
    changes, settings = request.policy_changes or {}, request.settings
    start, is_named = settings.init_from, request.learner != AUTO
    first = [_derived(request.learner, "", seen, changes)] if is_named else _favourites(seen, changes)
    others = [] if is_named else _challengers(seen, changes, first)
    if start and not is_rule(start):
        return first if is_named else [_going_on(start, first + others, seen, changes)]
    if settings.demonstrations:
        return first[:1]
    if rule := start or (is_rule(settings.baseline) and not is_named and settings.baseline):
        if not is_named and not others and not isinstance(seen.task.action_space, SlateSpace):
            others = [] if first[0].name in (PPO, items.ITEM_PPO) else [_derived(PPO, "", seen, changes)]
        return _around_a_rule(first, others, rule, start is not None, seen)
    return first + [each for each in others if _has_room(each, seen)]


def _has_room(challenger: Candidate, seen: Evidence) -> bool:
    """On fewer steps, it could lead only while the favourite is warming up."""
    if challenger.name == SEARCH:
        return seen.steps >= max(_FEWEST_EPISODES * min(seen.episode_length, 1_000), _FEW_STEPS / 4)
    if math.isinf(seen.steps):  # a learner that replays has time enough, unless it settles for staying alive
        return seen.terminates and is_quantity(seen.task.action_space)
    return seen.steps >= 2.5 * _FEW_STEPS


def _favourites(seen: Evidence, changes: Tree) -> list[Candidate]:
    if (over_items := items.candidates(seen)) and isinstance(seen.task.action_space, ListSpace):
        return over_items  # no other learner takes such an action
    flat = _derived(*_likeliest(seen, changes), seen, changes)
    is_small = over_items and not seen.has_lists and Encoder(seen.task.observation_space).size <= _FEW_NUMBERS
    return [flat, *over_items] if is_small else [*over_items, flat]


def _challengers(seen: Evidence, changes: Tree, favourites: list[Candidate]) -> list[Candidate]:
    """None where the task has a structure that only the favourite can use."""
    task, found = seen.task, []
    if task.goal is not None or seen.has_images or isinstance(task.action_space, SlateSpace):
        return []
    if any(each.name in _REPLAYING for each in favourites):
        found.append(_derived(PPO, "It uses each step only a few times, so it takes far more of them.", seen, changes))
    if not (task.limits or seen.has_lists or seen.grid_codes):
        weights = (Encoder(task.observation_space).size + 1) * distribution_for(task).outputs
        found += [_derived(SEARCH, _SEARCHES, seen, changes)] if weights <= _MOST_WEIGHTS else []
    return found


def _around_a_rule(
    first: list[Candidate], others: list[Candidate], rule: str, is_asked_for: bool, seen: Evidence
) -> list[Candidate]:
    """The first network that can start as its clone does, and so does a search. The favourites start anew too."""
    network = [each for each in first + others if each.name in (PPO, items.ITEM_PPO)][:1]
    search = [each for each in first + others if each.name == SEARCH and (each in first or _has_room(each, seen))]
    cloned = [Candidate(f"{x.name}_from_rule", recipes.from_a_rule(x.recipe, rule), _CLONES) for x in network + search]
    if not cloned or is_asked_for:
        return _with_clone(*cloned) if cloned else first
    # Near a rule's discrete actions the return is often flat, so there a search starts anew as well.
    anew = [] if is_quantity(seen.task.action_space) else search
    if first[0].name in _REPLAYING:
        return [first[0], *anew, *_with_clone(*cloned)]
    return [cloned[0], *first, *anew, *_with_clone(*cloned)[1:]]


def _with_clone(*field: Candidate) -> list[Candidate]:
    return [*field, Candidate(CLONE, field[0].recipe, "The rule's clone, untouched, in case nothing does better.")]


def _going_on(run: str, field: list[Candidate], seen: Evidence, changes: Tree) -> Candidate:
    earlier = read_weights(run).config["policy"]
    learner, reason = earlier["type"], "It goes on from an earlier run."
    if learner in (IQL, CLONING):
        check_inherited(RunFolder(locate(run)[0]), recipe := recipes.after_a_log(seen, earlier), changes)
        return Candidate(IQL, recipe, "It goes on from a log, close to what it did.")
    alike = [each for each in field if each.recipe["policy"]["type"] == learner]
    return alike[0]._replace(reason=reason) if alike else field[0]


def _derived(learner: str, reason: str, seen: Evidence, changes: Tree) -> Candidate:
    """`changes` are the user's own settings of the policy."""
    if learner == "slateq":
        return Candidate(learner, slateq_recipe(seen.task), reason)
    if learner == items.ITEM_PPO:
        return Candidate(learner, items.recipe(seen), reason)
    if learner == SEARCH:
        return Candidate(learner, recipes.search(seen), reason)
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
