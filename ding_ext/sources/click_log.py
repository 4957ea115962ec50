"""A log of slates and clicks as a source."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.core.settings import Settings
from ding_ext.core.spaces import SlateSpace, has_action_mask
from ding_ext.plan.overriding import AUTO
from ding_ext.plan.request import Request, Tree
from ding_ext.plan.source import Candidate, Plan
from ding_ext.policies import Policy
from ding_ext.recommenders.base import CataloguePolicy
from ding_ext.recommenders.logs.balance import balanced
from ding_ext.recommenders.logs.evaluation import HeldOutEvaluator, unseen
from ding_ext.recommenders.logs.holdout import default_split, held_out
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.logs.opening import open_log, read_log, stored_record
from ding_ext.recommenders.logs.record import Record
from ding_ext.recommenders.logs.schema import Schema
from ding_ext.recommenders.logs.settings import DataSettings
from ding_ext.recommenders.logs.training import trainer_on
from ding_ext.recommenders.recsim.settings import Candidates, Slots
from ding_ext.recommenders.serving.recommender import Recommender
from ding_ext.recommenders.slateq import recipe as slateq
from ding_ext.recommenders.two_tower import TwoTowerPolicy
from ding_ext.recommenders.two_tower import recipe as two_tower
from ding_ext.runs.checkpoints import save_checkpoint
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.weights import StoredWeights, locate
from ding_ext.settings.loading import plain
from ding_ext.settings.overrides import get, merge
from ding_ext.settings.run import loop_keys
from ding_ext.sources.env import EnvSource
from ding_ext.sources.log import LogSource
from ding_ext.tables.settings import NO_SIMULATOR
from ding_ext.training.logs import LogTrainer

SLATEQ, TWO_TOWER = "slateq", "two_tower"
_PASSES, _LEAST_STEPS = 2, 100_000  # of SlateQ over a log
_FEW_NUMBERS, _MOST_NUMBERS = 20_000, 200_000  # in a step's candidates without embeddings: for `auto`, and at all
_LISTED_CANDIDATES = 100  # in the spaces of a policy that takes any number
_EVALUATION_SHARE = 0.2  # of max_seconds, at most


class Slates(Settings):
    """The keys of `env` in a run with no simulator. They come from the log."""

    num_candidates: Candidates
    slate_size: Slots
    ragged: bool = False  # some steps offer fewer, and an action mask says which are there


class ClickLogSource(LogSource):
    settings_class = DataSettings
    settings: DataSettings

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._learner, folder = request.learner, request.folder
        start = None if folder else request.settings.init_from
        self._start = RunFolder(locate(start)[0]) if start else None
        schema = Schema.of_space(self.task.observation_space) if self.simulator else None
        self.record = stored_record(folder, schema) if folder else None
        self._earlier = stored_record(self._start, schema) if self._start else None
        if schema is not None:
            self.schema = schema
            self._size_the_simulator()
        elif self.record is not None:
            self.schema = self.record.schema
            self._describe({})
        elif folder:
            raise ConfigError(f"{folder.log_record} is missing, and the weights mean nothing without its categories.")
        else:
            self._describe(self._sizes_in_the_log())

    @functools.cached_property
    def reader(self) -> Any:
        return open_log(self.settings)

    @functools.cached_property
    def log(self) -> Log:
        log, self._columns = read_log(self.reader, self.schema), self.reader.features.describe()
        del self.reader  # with the file's text
        return log if self._learner == "random" else balanced(log)

    def candidates(self) -> list[Candidate]:
        given, steps = self.request.given, len(self.log.reward)
        if self._learner == "random":
            return [Candidate("random", {"max_env_step": 1})]
        if self._learner == TWO_TOWER:
            share = 1 if self.simulator else 1 - self.settings.holdout
            return [Candidate(TWO_TOWER, two_tower.recipe(math.ceil(share * steps), self.log.slates.slate_size))]
        if self._learner not in (AUTO, SLATEQ) or self.request.policy_changes is None:
            return []
        # No new data corrects a value that has fitted a log's noise, so SlateQ stops sooner and decays weights more.
        draws = given("max_env_step") or min(max(_PASSES * steps, _LEAST_STEPS), slateq.STEPS)
        learn = {"learning_rate_factor": {"decay_steps": draws}, "weight_decay": 1.0}
        learn |= {"anneal": True} if given("max_seconds") else {}  # the steps may not all be taken
        # Where the logging policy knew more than the log says, the items that a user was shown betray that knowledge.
        policy = {
            "learn": learn,
            "click_history": self._earlier_setting("policy.click_history", self.log.weight is None),
        }
        return [Candidate(SLATEQ, merge(slateq.recipe(self.task), {"max_env_step": draws, "policy": policy}))]

    def describe(self) -> list[str]:
        log = self.log
        shares = np.bincount(log.item_id[log.shown].ravel()) / log.shown.size
        varies = f"{np.count_nonzero(shares):,} items were shown, the commonest in {shares.max():.1%} of the slots."
        if log.propensity is not None:
            varies += f" The propensities are from {log.propensity.min():.3g} to {log.propensity.max():.3g}."
        return [self.headline(self.plans), self._columns, varies]

    def headline(self, plans: Sequence[Plan]) -> str:
        log, settings = self.log, self.settings
        line = f"The log has {len(log.reward):,} steps in {len(log.lengths):,} sessions, and {len(log.ids):,} items."
        if not self.simulator and settings.holdout:
            line += f" {settings.holdout:.0%} is held out, by {settings.holdout_by or default_split(log)}."
        learner = plans[0].config["policy"]["type"]
        learns = "learns each step's reward," if learner == TWO_TOWER else "learns"
        return f"{line} {learner} {learns} from {plans[0].settings.max_env_step:,} draws."

    def trainer(self, plan: Plan, policy: Policy, fresh: bool) -> LogTrainer:
        """On all sessions, if a simulator evaluates."""
        log, slates = self.log, plan.task.action_space
        fits_any_number = isinstance(policy, TwoTowerPolicy) or not policy.get_weights()
        if getattr(slates, "slate_size", 0) != log.slates.slate_size or (
            repr(slates) != repr(log.slates) and (self.simulator or not fits_any_number)
        ):
            raise ConfigError(
                f"The log has slates of {log.slates.slate_size} out of {log.slates.num_candidates}, but the env's "
                f"actions are {slates}. Set env.slate_size and env.num_candidates to match, or name no env."
            )
        if log.is_ragged != has_action_mask(plan.task.observation_space):
            raise ConfigError(
                "Either the log or the env varies in its number of candidates, but not both. Name no env."
            )
        if not self.simulator:
            log = log.of_sessions(~held_out(log, self.settings, plan.settings.seed))
        if self.record is None or self.record.learned is None:
            before = self._earlier and self._earlier.learned
            self.record = Record.of(self.log, log.fingerprints.joined(before) if before else log.fingerprints)
        return trainer_on(log, policy, plan.task, plan.settings.seed)

    def held_out_judge(self, plan: Plan) -> HeldOutEvaluator:
        log, record, seed = self.log, self.record or Record.of(self.log, None), plan.settings.seed
        sessions = held_out(log, self.settings, seed) & unseen(log, record.learned)
        return HeldOutEvaluator(
            log, sessions, record, seed, _EVALUATION_SHARE * (plan.settings.max_seconds or math.inf)
        )

    def adapt(self, weights: StoredWeights, plan: Plan) -> StoredWeights:
        if self._earlier is None and get(weights.config, "env.type") == NO_SIMULATOR:
            raise ConfigError("init_from needs the earlier run's folder, whose log.pt says what its categories are.")
        policy = plan.make_policy()
        if self._earlier is None or self.simulator or not isinstance(policy, CataloguePolicy):
            return weights
        earlier = policy.task._replace(observation_space=self._earlier.schema.env_spaces(policy.task.action_space)[0])
        return weights._replace(arrays=policy.widened(weights.arrays, earlier))

    def equip(self, policy: Policy) -> None:
        """Lets a loaded policy `recommend`."""
        if self.record is not None and isinstance(policy, CataloguePolicy):
            policy.recommender = Recommender(self.record, policy.ranker())

    def save(self, folder: RunFolder, fresh: bool) -> None:
        if self.record is not None:
            state = self.record.state_dict()
            save_checkpoint(folder.log_record, state | {"features": None} if self.simulator else state)

    def _earlier_setting(self, key: str, otherwise: Any) -> Any:
        """That of the run which init_from names, since its weights must fit."""
        found = get(self._start.read_config(), key) if self._start and self._start.config.is_file() else None
        return otherwise if found is None else found

    def _size_the_simulator(self) -> None:
        """As the log's slates are, unless the user or an env's factory says otherwise."""
        given = self.request.given
        keys = [key for key in ("num_candidates", "slate_size") if key in self.sections["env"]]
        if not given("env.factory") and (keys := [key for key in keys if given(f"env.{key}") is None]):
            self.use(EnvSource(self.request.over({"env": {key: getattr(self.log.slates, key) for key in keys}})))

    def _describe(self, sizes: Tree) -> None:
        given = {key: value for key, value in self.request.tree["env"].items() if key not in loop_keys()}
        own = Slates.parse(sizes | given, "env")
        self.sections["env"] = plain(own)
        self.task = Task(*self.schema.env_spaces(SlateSpace(own.num_candidates, own.slate_size), own.ragged))

    def _sizes_in_the_log(self) -> Tree:
        features, embedded = self.reader.features, self._needs_embeddings()
        self.schema = features.extend(self._earlier.schema, embedded) if self._earlier else features.infer(embedded)
        slates = self.log.slates
        listed = min(slates.num_candidates, _LISTED_CANDIDATES) if embedded else slates.num_candidates
        return {"num_candidates": listed, "slate_size": slates.slate_size, "ragged": self.log.is_ragged}

    def _needs_embeddings(self) -> bool:
        """Settles `auto` too. SlateQ is for sessions, in which a step can affect later ones, with few candidates."""
        reader = self.reader
        numbers = int(reader.candidates.max()) * reader.features.one_hot_width()
        suited = TWO_TOWER if numbers > _FEW_NUMBERS or reader.lengths.max() == 1 else SLATEQ
        if self._learner == AUTO and self._earlier_setting("policy.type", suited) == TWO_TOWER:
            self._learner = TWO_TOWER
        embedded = self._learner == TWO_TOWER or (self._learner == "random" and numbers > _FEW_NUMBERS)
        if not embedded and numbers > _MOST_NUMBERS:
            raise ConfigError(
                f"A step's {reader.candidates.max():,} candidates are {numbers:,} numbers without embeddings, and the "
                f"limit is {_MOST_NUMBERS:,}. Use policy.type=two_tower, in a run that starts from no other learner."
            )
        return embedded
