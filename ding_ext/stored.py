"""Policies from elsewhere: a stored run's, a user's rule, or the random one."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ding_ext.control_logs.record import Record
from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.core.randomness import derive_seed
from ding_ext.core.spaces import space_map
from ding_ext.plan.overriding import apply_overrides, as_changes, drop_replaced
from ding_ext.plan.policy import resolve_policy
from ding_ext.plan.request import Overrides
from ding_ext.plan.source import Plan
from ding_ext.policies import Policy, RandomPolicy, policy_class
from ding_ext.policies.rule import RulePolicy, is_rule, load_rule, rule_name
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.spaces import parse_task
from ding_ext.runs.trust import open_config
from ding_ext.runs.weights import locate, read_weights
from ding_ext.settings.modules import find_modules
from ding_ext.sources import resolve, resolve_run
from ding_ext.sources.factories import same_spaces

Candidate = str | Path | Callable[[Any], Any]
_REMEDY = "Neither an override nor an edit of config.yaml may change the spaces or the network."


def load_run(run: str | Path, overrides: Overrides = None, trust: bool = False) -> tuple[Plan, Policy]:
    """The run with its env, and its policy in the TEST phase."""
    folder, weights = RunFolder.existing(locate(run)[0]), read_weights(run)
    plan = resolve_run(folder, {"policy.cuda": False, **(overrides or {})}, trust)
    policy = plan.load(weights, _REMEDY)
    return plan, policy.for_evaluation(derive_seed(plan.settings.seed, "loaded policy"))


def load_policy(run: str | Path, overrides: Overrides = None, trust: bool = False, on: Task | None = None) -> Policy:
    """From the checkpoint's own spaces. The env is built only if it has none, or an override may change them.

    A control log shows only a part of the spaces, so a run from one takes those of the env that it is to play `on`.
    """
    folder, weights = RunFolder.existing(locate(run)[0]), read_weights(run)
    changes = as_changes({"policy.cuda": False, **(overrides or {})})
    is_from_slates = "propensity" in weights.config.get("data", {})
    if weights.task is None or is_from_slates or not all(key.startswith("policy.") for key in changes):
        return load_run(run, overrides, trust)[1]
    tree, trusted = open_config(folder, trust, section="policy")
    find_modules(tree, changes, [*([folder.path] if trust else []), Path.cwd()], trusted)
    drop_replaced(tree, changes)
    apply_overrides(tree, changes)
    task, seed = parse_task(weights.task), weights.config["seed"]
    if on is not None and weights.logged_actions is not None:
        if on.interface.rescaled:
            raise ConfigError(f"{run} learned from a log in the env's own units, so set env.rescale_actions=False.")
        task = on._replace(limits={})
    if policy_class(tree["policy"]["type"]) is None:
        from ding_ext.di_engine.policy import DIEnginePolicy

        open_config(folder, trust)  # DI-engine reads, and imports, the other sections too
        policy: Policy = DIEnginePolicy(tree, task)
    else:
        tree["policy"], make_policy = resolve_policy(tree["policy"], task, seed)
        policy = make_policy()
    weights.give_to(policy, tree, _REMEDY)
    return policy.for_evaluation(derive_seed(seed, "loaded policy"))


def given_names(run: str | Path) -> list[list[str]]:
    """Any of the observation's numbers, and any of the action's: `env.obs_names`, or a control log's columns."""
    named = RunFolder(locate(run)[0]).read_config().get("env", {}).get("obs_names")
    obs, actions = Record.of(run).names or [[], []]
    return [list(named or obs), actions]


def plan_for(candidates: Sequence[Candidate], env: Any, overrides: Overrides, trust: bool) -> Plan:
    """One whose env they can play on: `env`, or else that of the first run among them."""
    if runs := [RunFolder.existing(locate(str(each))[0]) for each in candidates if is_run(each)]:
        changes = ({} if env is None else {"env": env}) | {"policy.cuda": False, **(overrides or {})}
        return resolve_run(runs[0], changes, trust)
    if env is None:
        raise ConfigError(f"{rule_name(candidates[0])} is no run folder, so name the env with --env.")
    return resolve({"env": env, "policy": {"type": "random"}}, overrides)


def is_run(candidate: Candidate) -> bool:
    if callable(candidate) or candidate == "random":
        return False
    path = Path(candidate).expanduser()
    with contextlib.suppress(OSError):  # a rule with its arguments may be too long for a file's name
        return path.is_dir() if is_rule(candidate) else path.exists()
    return False


def as_policy(candidate: Candidate, task: Task, trust: bool, setting: str) -> Policy:
    """`random`, a run folder, a rule, or its module:function. `setting` is what to call it in an error."""
    if candidate == "random":
        return RandomPolicy.of(task, 0)
    if not callable(candidate) and is_run(candidate):
        policy = load_policy(candidate, None, trust, on=task)
        blank = space_map(lambda leaf: np.zeros(leaf.shape), task.observation_space)
        if not same_spaces(policy.task_for(blank), task):  # which may have another number of items
            raise ConfigError(
                f"{setting}={candidate} was trained on other spaces: {policy.task.observation_space} and "
                f"{policy.task.action_space}, where this env has {task.observation_space} and {task.action_space}."
            )
        return policy
    return RulePolicy(load_rule(candidate, setting), rule_name(candidate), task)
