"""The one loop that plays episodes with a fixed policy: to measure it, to record a log and to make a video."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ding_ext.core.protocols import Goal, Transitions, VectorEnv
from ding_ext.core.randomness import PrivateGlobals, derive_seed
from ding_ext.core.reach import Draws
from ding_ext.core.trees import Tree, clear_rows, take, tree_map
from ding_ext.envs.stepping import checked_reset, checked_step
from ding_ext.evaluation.allowance import ONE_EVALUATION, Allowance, work_of
from ding_ext.policies import Policy
from ding_ext.policies.base import Extras
from ding_ext.policies.rule import RulePolicy, has_state

# A value for each episode, and NaN where it gave none: `return`, `episode_length` and the env's own metrics.
# `cut` says that it did not end, and `late` that a deadline was the cause.
Episodes = dict[str, np.ndarray]
DREW = "_drew"  # among them: whether the env was seen to draw random numbers in that episode's round
ITEMS = "_items"  # [episodes, items]: each item's return. Only the first episodes of many have one
Metrics = dict[str, Any]
# Gets a step, the policy's extras, the rows that count, and the step's index. At 0 a round starts, or starts over.
Watcher = Callable[[Transitions, Extras, np.ndarray, int], None]
_SEEDING = 10  # the work of seeding and resetting a single env, which outweighs a short episode


class Stage:
    """Envs on which policies play rounds of one episode each. Taking the first ones to end would favour the short."""

    def __init__(
        self,
        envs: VectorEnv,
        goal: Goal | None = None,
        in_order: bool = False,
        make_one: Callable[[], VectorEnv] | None = None,
    ) -> None:
        """With a `goal`, an episode that reports no success has one if it ends at its goal.

        `in_order`, a round plays the episode that the last one's end began, since another reset would skip it.
        `make_one` builds a batch of one env. Without it, a rule with memory leaves all of `envs` but one unused.
        """
        self.envs, self._goal, self._in_order, self._begun = envs, goal, in_order, False
        self._make_one, self._narrow = make_one, list[Stage]()
        self.work = 0  # all so far, in the units of `work_of`
        self.longest = 0  # of the episodes that have ended

    def suiting(self, policies: Sequence[Policy]) -> "Stage":
        """This stage, or one with a single env if a rule with memory is among them."""
        if self._make_one is None or self.envs.task.num_envs == 1 or not any(map(has_state, policies)):
            return self
        if not self._narrow:
            narrow = copy.copy(self)
            narrow.envs = self._make_one()
            self._narrow.append(narrow)
        return self._narrow[0]

    def close(self) -> None:
        for stage in self, *self._narrow:
            stage.envs.close()

    def act(self, policy: Policy, memory: Tree) -> tuple[Tree, Extras]:
        return policy.compute_actions(self.envs.obs, memory)

    def play(
        self,
        policy: Policy,
        seed: int,
        count: int,
        max_steps: int,
        allowance: Allowance = ONE_EVALUATION,
        *,
        watch: Watcher | None = None,
        wary: bool = False,
    ) -> Episodes:
        """The same seed gives any policy the same random numbers. `wary`, it looks whether the env draws any.

        It may play fewer than `count`: to meet the deadline, and only one with a rule that has memory.
        """
        envs, memory, deadline = self.envs, None, allowance.deadline
        cutoff = max(deadline, allowance.cutoff) if self.longest else deadline
        policy, count = policy.for_evaluation(derive_seed(seed, "policy")), 1 if has_state(policy) else count
        playing, steps_taken, asked = np.arange(envs.task.num_envs) < count, 0, count
        episodes = {name: np.zeros(len(playing)) for name in ("return", "episode_length", *envs.task.track)}
        private = PrivateGlobals(derive_seed(seed, "globals") % 2**31)
        with private:
            if self._begun:
                envs.reseed(derive_seed(seed, "envs"))
            else:
                checked_reset(envs, derive_seed(seed, "envs"))
            self.work += _SEEDING * count if envs.can_rest else 0
            if isinstance(policy, RulePolicy):
                policy.begin_round(playing)
            draws, began = Draws([envs, private]) if wary else None, time.perf_counter()
            for elapsed in range(1, max_steps + 1):
                allowance.poll()
                actions, extras = self.act(policy, memory)
                envs.rest(~playing)
                step = checked_step(envs, actions)
                memory = clear_rows(extras.get("state"), step.done)
                steps_taken += (active := int(np.count_nonzero(playing)))
                self.work += work_of(env_steps=active, decisions=1)
                if watch is not None:
                    watch(step, extras, playing, elapsed - 1)
                self._tally(episodes, step, playing, elapsed)
                if deadline < math.inf and playing.any():
                    now = time.perf_counter()
                    if now > cutoff:
                        break
                    # Once the pace is known. The last ones go, finished or not, so that the choice knows no outcome.
                    if envs.can_rest and now - began > 0.1 * (deadline - began):
                        ahead = self.longest - elapsed if elapsed < self.longest else elapsed / 2
                        affordable = max(int((deadline - now) * steps_taken / (now - began) / ahead), 1)
                        if affordable < np.count_nonzero(playing):
                            count = int(np.flatnonzero(playing)[affordable])
                            playing[count:] = False
                if not playing.any():
                    break
            drew = draws is not None and draws.any()
        self._begun = self._in_order and not playing.any()
        if isinstance(policy, RulePolicy) and (alone := policy.end_round()) is not None and asked > 1:
            if alone > 0 or not policy.has_state:  # that episode only left the rule ready for a new one
                return self.play(policy, seed, asked, max_steps, allowance, watch=watch, wary=wary)
            count = 1
        episodes |= {"cut": playing, "late": playing & (elapsed < max_steps), DREW: np.full(len(playing), drew)}
        return {name: values[:count] for name, values in episodes.items()}

    def record(
        self, policy: Policy, seed: int, count: int, max_steps: int, pick: Callable[[Transitions, Extras], Tree]
    ) -> Iterator[dict[str, Tree]]:
        """Plays `count` episodes, and yields the steps of each round, episode by episode.

        `pick` makes a dict of batches of a step of all envs. To those are added `episode`, from 0, and `step`.
        """
        done, steps = 0, list[Tree]()

        def watch(step: Transitions, extras: Extras, playing: np.ndarray, index: int) -> None:
            places = {"episode": done + np.arange(len(playing)), "step": np.full(len(playing), index)}
            steps[index:] = [take(places | pick(step, extras), playing)]

        while done < count:
            stage = self.suiting([policy])
            size = min(stage.envs.task.num_envs, count - done)
            played = stage.play(policy, derive_seed(seed, "round", done), size, max_steps, watch=watch)
            done += len(played["cut"])
            rows = tree_map(lambda *parts: np.concatenate(parts), *steps)
            yield take(rows, rows["episode"].argsort(kind="stable")[: np.count_nonzero(rows["episode"] < done)])
        while self._narrow:
            self._narrow.pop().envs.close()

    def _tally(self, episodes: Episodes, step: Transitions, playing: np.ndarray, elapsed: int) -> None:
        """Takes the episodes that end out of `playing`."""
        for name, values in {"return": step.reward, "episode_length": 1, **step.tracked}.items():
            episodes[name] += values * playing
        if step.item_rewards is not None and self.envs.task.act_on is None:  # a list's elements come and go
            episodes[ITEMS] = episodes.get(ITEMS, 0) + step.item_rewards * playing[:, None]
        if (ended := step.done & playing).any():
            metrics = step.episode
            if self._goal is not None and "success" not in metrics:
                metrics = metrics | {"success": self._goal.is_met(step.next_obs)}
            for name, values in metrics.items():
                episodes.setdefault(name, np.full(len(playing), np.nan))[ended] = values[ended]
            playing &= ~ended
            self.longest = max(self.longest, elapsed)


def joined(rounds: Sequence[Episodes]) -> Episodes:
    names = dict.fromkeys(name for each in rounds for name in each if name != ITEMS)
    items = [each[ITEMS] for each in rounds if ITEMS in each]
    return ({ITEMS: np.concatenate(items)} if items else {}) | {
        name: np.concatenate([each.get(name, np.full(len(each["cut"]), np.nan)) for each in rounds]) for name in names
    }
