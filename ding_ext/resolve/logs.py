"""Completing a config from its log of slates."""

import copy
import dataclasses
from typing import Any

import numpy as np

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.core.settings import Settings
from ding_ext.core.spaces import SlateSpace
from ding_ext.envs.players import Survey
from ding_ext.recommenders.logs.dataset import Dataset, stored_record
from ding_ext.recommenders.logs.holdout import default_split
from ding_ext.recommenders.logs.schema import Schema
from ding_ext.recommenders.logs.settings import DataSettings
from ding_ext.recommenders.recsim.settings import Candidates, Slots
from ding_ext.recommenders.slateq.recipe import STEPS
from ding_ext.recommenders.two_tower.recipe import recipe as two_tower_recipe
from ding_ext.resolve.data import Build, NoSimulator, Tree, check_needs_no_episodes, given
from ding_ext.resolve.experiment import Experiment
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.weights import locate
from ding_ext.settings.loading import plain, read_tree
from ding_ext.settings.overrides import assign, get
from ding_ext.settings.run import loop_keys
from ding_ext.tables.settings import NO_SIMULATOR

TWO_TOWER = "two_tower"
_SIZES = "num_candidates", "slate_size"
_PASSES, _LEAST_STEPS = 2, 100_000  # of SlateQ over a log
_FEW_NUMBERS, _MOST_NUMBERS = 20_000, 200_000  # in a step's candidates without embeddings: for `auto`, and at all
_LISTED_CANDIDATES = 100  # in the spaces of a policy that takes any number


class Slates(Settings):
    """The keys of `env` in a run with no simulator. They come from the log."""

    num_candidates: Candidates
    slate_size: Slots
    ragged: bool = False  # some steps offer fewer, and an action mask says which are there


def slates_experiment(
    settings: DataSettings, tree: Tree, changes: Tree, build: Build, folder: RunFolder | None
) -> Experiment:
    """`folder` is the run's own, if it has one. Its config leaves nothing open, so its log is not read here."""
    return _Request(Dataset(settings), tree, changes, build).experiment(folder)


class _Request:
    def __init__(self, data: Dataset, tree: Tree, changes: Tree, build: Build) -> None:
        self._data, self._tree, self._changes, self._build = data, tree, changes, build
        self._learner = self._given("policy.type") or "auto"
        if get(tree, "policy.type") is None and self._learner in ("auto", "slateq"):
            assign(tree, "policy.type", "auto")

    def experiment(self, folder: RunFolder | None) -> Experiment:
        data = self._data
        data.has_simulator = self._given("env.type") not in (None, NO_SIMULATOR)
        envs, source = None, self._given("init_from") if folder is None else None
        schema = self._from_simulator() if data.has_simulator else None
        data.stored = stored_record(folder, schema) if folder else None
        if folder and data.stored is None and not data.has_simulator:
            raise ConfigError(f"{folder.log_record} is missing, and the weights mean nothing without its categories.")
        data.earlier = stored_record(RunFolder(locate(str(source))[0]), schema) if source else None
        if not data.has_simulator:
            envs = self._from_log(source)
        if folder is None:
            self._suggest(self._budget())
        experiment = self._built(envs)
        config = experiment.config | {"data": plain(data.settings)}
        headline = experiment.headline if folder else self._headline(experiment)
        return dataclasses.replace(experiment, config=config, data=data, headline=headline)

    def _given(self, key: str) -> Any:
        return given(key, self._tree, self._changes)

    def _suggest(self, values: Tree) -> None:
        self._changes |= {key: value for key, value in values.items() if self._given(key) is None}

    def _built(self, envs: NoSimulator | None = None) -> Experiment:
        experiment = self._build(copy.deepcopy(self._tree), dict(self._changes), envs)
        if experiment.uses_di_engine:
            raise ConfigError("DI-engine's pipelines cannot learn from a log. Use policy.type=auto.")
        return experiment

    def _from_simulator(self) -> Schema:
        envs = self._built().envs
        self._data.schema = Schema.of_space(envs.task(1).observation_space)
        if not self._given("env.factory"):  # which has sizes of its own
            open_sizes = [key for key in _SIZES if key in envs.cfg and self._given(f"env.{key}") is None]
            self._suggest({f"env.{key}": getattr(self._data.log.slates, key) for key in open_sizes})
        return self._data.schema

    def _from_log(self, source: str | None) -> NoSimulator:
        data = self._data
        assign(self._tree, "env.type", NO_SIMULATOR)
        check_needs_no_episodes(self._tree, self._changes)
        if data.stored is not None:
            data.schema = data.stored.schema
        else:
            features, embedded = data.reader.features, self._needs_embeddings(source)
            data.schema = features.extend(data.earlier.schema, embedded) if data.earlier else features.infer(embedded)
            slates = data.log.slates
            listed = min(slates.num_candidates, _LISTED_CANDIDATES) if embedded else slates.num_candidates
            sizes = {"num_candidates": listed, "slate_size": slates.slate_size, "ragged": data.log.is_ragged}
            self._tree["env"] = sizes | self._tree["env"]
        changed = {key.removeprefix("env."): value for key, value in self._changes.items() if key.startswith("env.")}
        own = Slates.parse({k: v for k, v in (self._tree["env"] | changed).items() if k not in loop_keys()}, "env")
        spaces = data.schema.env_spaces(SlateSpace(own.num_candidates, own.slate_size), own.ragged)
        return NoSimulator(plain(own), Survey(Task(*spaces), []))

    def _needs_embeddings(self, source: str | None) -> bool:
        """Settles `auto` too. SlateQ is for sessions, in which a step can affect later ones, with few candidates."""
        reader = self._data.reader
        numbers = int(reader.candidates.max()) * reader.features.one_hot_width()
        if self._learner == "auto" and source and (earlier := RunFolder(locate(str(source))[0]).config).is_file():
            wants_towers = get(read_tree(earlier), "policy.type") == TWO_TOWER
        else:
            wants_towers = numbers > _FEW_NUMBERS or reader.lengths.max() == 1
        if self._learner == "auto" and wants_towers:
            self._learner = TWO_TOWER
            assign(self._tree, "policy.type", TWO_TOWER)
            self._changes.pop("policy.type", None)
        embedded = self._learner == TWO_TOWER or (self._learner == "random" and numbers > _FEW_NUMBERS)
        if not embedded and numbers > _MOST_NUMBERS:
            raise ConfigError(
                f"A step's {reader.candidates.max():,} candidates are {numbers:,} numbers without embeddings, and the "
                f"limit is {_MOST_NUMBERS:,}. Use policy.type=two_tower, in a run that starts from no other learner."
            )
        return embedded

    def _budget(self) -> Tree:
        data = self._data
        if self._learner == "random":
            return {"max_env_step": 1}
        if self._learner == TWO_TOWER:
            share = 1 if data.has_simulator else 1 - data.settings.holdout
            return two_tower_recipe(int(np.ceil(share * len(data.log.reward))), data.log.slates.slate_size)
        is_derived = self._learner == "auto" or get(self._tree, "policy.type") == "auto"
        if not is_derived or self._given("policy.learn.learning_rate_factor") is not None:
            return {}
        # No new data corrects a value that has fitted a log's noise, so SlateQ stops sooner and decays weights more.
        steps = self._given("max_env_step") or min(max(_PASSES * len(data.log.reward), _LEAST_STEPS), STEPS)
        learn = {"learning_rate_factor.decay_steps": steps, "weight_decay": 1.0}
        learn |= {"anneal": True} if self._given("max_seconds") else {}  # the steps may not all be taken
        return {"max_env_step": steps} | {f"policy.learn.{key}": value for key, value in learn.items()}

    def _headline(self, experiment: Experiment) -> str:
        data, log = self._data, self._data.log
        line = f"The log has {len(log.reward):,} steps in {len(log.lengths):,} sessions, and {len(log.ids):,} items."
        if not data.has_simulator and data.settings.holdout:
            line += f" {data.settings.holdout:.0%} is held out, by {data.settings.holdout_by or default_split(log)}."
        if self._learner == TWO_TOWER:
            return f"{line} two_tower learns each step's reward, from {experiment.settings.max_env_step:,} draws."
        return f"{line} {experiment.headline}".strip()
