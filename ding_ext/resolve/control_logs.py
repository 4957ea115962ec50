"""Completing a config from its control log."""

import copy
import dataclasses

from ding_ext.control_logs import recipe
from ding_ext.control_logs.dataset import ControlDataset
from ding_ext.control_logs.settings import ControlDataSettings
from ding_ext.core.errors import ConfigError
from ding_ext.envs.players import Survey
from ding_ext.policies import policy_class
from ding_ext.policies.parts.behaviour import LOGGED_ACTIONS, can_be_logged
from ding_ext.policies.ppo import PPOPolicy
from ding_ext.resolve.data import Build, NoSimulator, Tree, check_needs_no_episodes, given
from ding_ext.resolve.experiment import Experiment
from ding_ext.resolve.overriding import take_policy_changes
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.spaces import parse_task
from ding_ext.runs.weights import read_weights
from ding_ext.settings.loading import plain
from ding_ext.settings.overrides import assign, get, merge
from ding_ext.tables.settings import NO_SIMULATOR

_DERIVED = "auto", recipe.IQL, recipe.CLONING
_NEED_STEPS: Tree = {"policy.nstep": 1, "policy.her": None, "policy.curiosity": None, "policy.max_nonzeros": None}


def control_experiment(
    settings: ControlDataSettings, tree: Tree, changes: Tree, build: Build, folder: RunFolder | None
) -> Experiment:
    """`folder` is the run's own, if it has one. Its config leaves nothing open, so its log is not read here."""
    has_simulator = given("env.type", tree, changes) not in (None, NO_SIMULATOR)
    data = ControlDataset(settings, has_simulator, folder, source := given("init_from", tree, changes))
    envs = None
    if not has_simulator:
        check_needs_no_episodes(tree, changes)
        assign(tree, "env.type", NO_SIMULATOR)
        stored = read_weights(folder.path).task if folder and folder.best.exists() else None
        task = parse_task(stored) if stored else data.log.task(read_weights(source).logged_actions if source else None)
        envs = NoSimulator({}, Survey(task, []))
    learner = given("policy.type", tree, changes) or "auto"
    if folder is None and learner in _DERIVED and get(tree, "policy.type") in (None, "auto"):
        learner = recipe.learner_for(data.log) if learner == "auto" else learner
        changes |= take_policy_changes(tree, changes)
        tree = merge(recipe.recipe(data.log, learner), tree | {"policy": {}})
    experiment = build(copy.deepcopy(tree), dict(changes), envs)
    _check_learner(experiment)
    config = experiment.config | {"data": plain(settings)}
    return dataclasses.replace(experiment, config=config, data=data, headline="" if folder else _headline(data, config))


def _check_learner(experiment: Experiment) -> None:
    name = experiment.config["policy"]["type"]
    if (cls := policy_class(name)) is None or issubclass(cls, PPOPolicy):
        raise ConfigError(f"policy.type={name} cannot learn from a log. Use policy.type=auto.")
    if name in _DERIVED and not can_be_logged(space := experiment.task.action_space):
        raise ConfigError(f"A control log teaches {LOGGED_ACTIONS}, and the env's are {space}. Leave --env out.")
    for key, unset in _NEED_STEPS.items():
        if get(experiment.config, key) not in (None, unset):
            raise ConfigError(f"{key} works on a simulator's steps, and not on a log's. Set it to {unset}.")


def _headline(data: ControlDataset, config: Tree) -> str:
    log, learner = data.log, config["policy"]["type"]
    line = f"A control log of {len(log.obs):,} steps in {len(log.lengths):,} episodes. {log.roles}"
    if data.has_simulator:
        line += " The simulator only evaluates."
    elif held := data.held_out(config["seed"]).sum():
        line += f" {held:,} episodes are held out."
    purposes = {recipe.IQL: "improves on the log where it has evidence", recipe.CLONING: "imitates the log"}
    return f"{line} {learner} {purposes.get(learner, 'learns')}, from up to {config['max_env_step']:,} draws."
