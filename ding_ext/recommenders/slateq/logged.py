"""A log as SlateQ's source of batches."""

from collections.abc import Iterator

import numpy as np

from ding_ext.core.protocols import Task
from ding_ext.core.state import Stateful
from ding_ext.core.trees import take
from ding_ext.policies.parts.rewards import RewardTransform
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.slateq.features import SlateFeatures, clicked_slot
from ding_ext.recommenders.slateq.settings import SlateQSettings
from ding_ext.replay import check_memory

Array = np.ndarray


class Histories:
    """The summary of each session before and after each of its steps."""

    def __init__(self, log: Log, features: SlateFeatures) -> None:
        check_memory(len(log.reward) * features.summary_size * 4, "The sessions' histories", "the log's size")
        self._log, self._after = log, np.empty((len(log.reward), features.summary_size), np.float32)
        self._first = features.first_summary(log.slates.slate_size)
        steps = log.starts
        while len(steps):
            memory = features.memory(self.before(steps), features.encode(take(log.items, log.shown[steps])))
            self._after[steps] = features.summary({"response": log.responses(steps)}, memory)
            steps = steps[~log.is_last[steps]] + 1

    def before(self, steps: Array) -> Array:
        return np.where(self._log.elapsed[steps, None] > 0, self._after[steps - 1], self._first)

    def after(self, steps: Array) -> Array:
        return self._after[steps]


class LoggedSlates(Stateful):
    """It draws steps at random, at the cadence of replay, and stores none of them."""

    saved = ("_rng", "_rounds")

    def __init__(
        self,
        log: Log,
        features: SlateFeatures,
        settings: SlateQSettings,
        rewards: RewardTransform,
        task: Task,
        rng: np.random.Generator,
    ) -> None:
        self._log, self._features, self._settings, self._rewards, self._rng = log, features, settings, rewards, rng
        self._histories, self._rounds = Histories(log, features), 0
        self._goes_on = log.goes_on(task)

    def batches(self, env_steps: int) -> Iterator[dict[str, Array]]:
        learn, rounds = self._settings.learn, env_steps // self._settings.collect.n_sample
        due, self._rounds = rounds - self._rounds, rounds
        for _ in range(due * learn.update_per_collect):
            yield self.rows(self.draw(learn.batch_size))

    def draw(self, count: int) -> Array:
        return self._log.draw(self._rng, count)

    def rows(self, steps: Array) -> dict[str, Array]:
        """A log holds nothing after a session's last step, so there only the history is new."""
        log, following = self._log, steps + ~self._log.is_last[steps]
        rows = {
            "state": self.states(steps),
            "shown": self.documents(log.shown[steps]),
            "clicked": clicked_slot(log.response["click"][steps]),
            "next_state": self.states(following, self._histories.after(steps)),
            "reward": self._rewards(log.reward[steps]),
            "discount": self._goes_on[steps] * np.float32(self._settings.discount_factor),
        }
        if self._settings.target == "sarsa":
            return rows | {"next_documents": self.documents(log.shown[following])}
        if log.offers_catalogue:  # the same for every row, so it is read once
            return rows | {"next_documents": self.documents(np.arange(len(log.ids))[None])}
        places, count = np.arange(log.slates.num_candidates), log.candidates[following, None]
        rows["next_documents"] = self.documents(log.first_item[following, None] + np.minimum(places, count - 1))
        return rows | {"next_offered": places < count} if log.is_ragged else rows

    def states(self, steps: Array, summary: Array | None = None) -> Array:
        summary = self._histories.before(steps) if summary is None else summary
        return self._features.state({"user": take(self._log.user, steps)}, summary)

    def documents(self, items: Array) -> Array:
        """[B, n] indices to [B, n, document_size]."""
        return self._features.encode(take(self._log.items, items))
