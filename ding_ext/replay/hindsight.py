"""Hindsight relabelling (Andrychowicz et al. 2017), for any env that declares a Goal."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ding_ext.core.encoding import Encoder, Numbers
from ding_ext.core.errors import ConfigError, EnvError, describe
from ding_ext.core.protocols import Goal, Transitions
from ding_ext.core.settings import NonNegative, Probability, Settings
from ding_ext.core.state import Stateful

_RECENT_EPISODES = 200  # over which `moved_share` is taken
_EVIDENCE = 3  # steps, before a conclusion about the env is drawn
_ROUNDING_SHARE = 1e-4  # of steps, on which float32 may put a goal on the other side of the env's threshold


class HindsightSettings(Settings):
    strategy: Literal["future", "final", "episode"] = "future"  # which of the episode's states become goals
    probability: Probability = 0.8  # that a sampled transition is relabelled
    candidates: Annotated[int, Field(ge=1, le=64)] = 1  # draws for each of those; a goal not yet met is preferred
    imitation: NonNegative = 0.0  # SAC and TD3: pulls the actor to actions that led to a goal not yet met


def locate(goal: str | slice, encoder: Encoder, key: str) -> tuple[slice, np.ndarray, np.ndarray]:
    """A goal's columns in encoded rows, and the scale and the shift that it has there. `key` is what needs them."""
    path, part = ((), goal) if isinstance(goal, slice) else ((goal,), slice(None))
    segment = next((segment for segment in encoder.segments if segment.path == path), None)
    if not isinstance(segment, Numbers):
        raise ConfigError(f"{key} needs goals in a Box or MultiBinary space. Turn it off.")
    columns = range(segment.columns.start, segment.columns.stop)[part]
    return slice(columns.start, columns.stop, columns.step), segment.scale[part], segment.shift[part]


def unexplained(goal: Goal, step: Transitions) -> np.ndarray:
    """[N] bool: where the goals do not give the reward that the env gave, or end an episode that went on."""
    (achieved, desired), desired_before = goal.read(step.next_obs), goal.read(step.obs)[1]
    wrong = step.live
    for target in desired_before, desired:  # some envs move their goal in the step that reaches it
        reward, ended = goal.score(achieved, target)
        wrong &= (abs(reward - step.reward) > 1e-4 + 1e-3 * abs(step.reward)) | (np.asarray(ended, bool) & ~step.done)
        if not wrong.any():
            break
    return wrong


UNEXPLAINED = (
    "policy.her needs rewards and ends that follow from the two goals alone, and this env's differ from what its "
    "compute_reward and compute_terminated give. A wrapper, or a term that reads `info`, can do that. "
    "Set policy.her=None."
)


class Hindsight(Stateful):
    """Picks new goals, scores them, and writes them into encoded observations.

    It also watches the real steps. Rewards that the goals do not explain stop the run, and an env that ends its
    episodes at the goal without saying so gets that end under the new goals too.
    """

    saved = ("_counts", "_starts", "_moved")

    def __init__(self, settings: HindsightSettings, goal: Goal | None, encoder: Encoder) -> None:
        if goal is None:
            raise ConfigError("policy.her needs a goal env, and this env declares no goal. Set policy.her=None.")
        self.settings, self.goal = settings, goal
        self._columns, self._scale, self._shift = locate(goal.desired, encoder, "policy.her")
        self.size = len(self._scale)
        self._counts = {"steps": 0, "unexplained": 0, "ended_at_goal": 0, "stayed_at_goal": 0}
        self._starts: np.ndarray | None = None  # what each open episode had achieved at its start; NaN before that
        self._moved = np.zeros(0, bool)

    def check(self, step: Transitions) -> None:
        """Raises an EnvError once it is clear that relabelling would not give what the env gives."""
        if not (counts := self._counts)["steps"]:
            self._check_score()
        counts["steps"] += len(step.done)
        counts["unexplained"] += int(unexplained(self.goal, step).sum())
        if counts["unexplained"] >= _EVIDENCE + _ROUNDING_SHARE * counts["steps"]:
            raise EnvError(UNEXPLAINED)

    def watch(self, step: Transitions) -> tuple[np.ndarray, np.ndarray]:
        """The achieved goals, and the discounts that the step would have had under any goal that it does not reach."""
        counts, (achieved, desired) = self._counts, self.goal.read(step.next_obs)
        terminated, at_goal = step.discount == 0, self.goal.meets(achieved, desired)
        if at_goal.any():
            silent = at_goal & ~self._declared_score(achieved, desired)[1]
            counts["ended_at_goal"] += int((silent & terminated).sum())
            counts["stayed_at_goal"] += int((silent & ~step.done).sum())
        self._track_movement(step, achieved)
        if not terminated.any():
            return achieved, step.discount
        # Under another goal, an end at the real goal is undone, while a fall or a crash still stands.
        at_goal &= not counts["stayed_at_goal"]
        return achieved, np.where(terminated & (at_goal | self.score(achieved, desired)[1]), 1, step.discount)

    def end_episodes(self) -> None:
        self._starts = None

    @property
    def moved_share(self) -> float:
        """The share of recent episodes that left their first achieved goal. Only those teach anything."""
        return float(self._moved.mean()) if len(self._moved) else 1.0

    def metrics(self) -> dict[str, float]:
        return {"moved_share": self.moved_share} if len(self._moved) else {}

    def score(self, achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rewards [B], and whether the episodes end [B]."""
        reward, ended = self._declared_score(achieved, desired)
        if self._counts["ended_at_goal"] >= _EVIDENCE and not self._counts["stayed_at_goal"]:
            ended = ended | self.goal.meets(achieved, desired)
        return reward, ended

    def pick(self, step: np.ndarray, first: np.ndarray, last: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each transition, the step of its episode whose outcome becomes its goal."""
        if self.settings.strategy == "final":
            return last
        return rng.integers(step if self.settings.strategy == "future" else first, last + 1)

    def write(self, goals: np.ndarray, rows: np.ndarray | slice, *encoded: np.ndarray) -> None:
        """Puts `goals` in the place of the desired goal, in those rows of each array."""
        values = goals * self._scale + self._shift
        for array in encoded:
            array[rows, self._columns] = values

    def _declared_score(self, achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        reward, ended = self.goal.score(achieved, desired)
        return np.asarray(reward), np.broadcast_to(np.asarray(ended, bool), len(achieved))

    def _track_movement(self, step: Transitions, achieved: np.ndarray) -> None:
        before = self.goal.read(step.obs)[0]
        self._starts = before.copy() if self._starts is None else np.where(np.isnan(self._starts), before, self._starts)
        if step.done.any():
            moved = ~self.goal.meets(achieved[step.done], self._starts[step.done])
            self._moved = np.concatenate([self._moved, moved])[-_RECENT_EPISODES:]
            self._starts[step.done] = np.nan

    def _check_score(self) -> None:
        probe = np.zeros((self.size + 1, self.size), np.float32)
        try:
            with np.errstate(all="ignore"):
                shape = self.score(probe, probe)[0].shape
            problem = None if shape == (len(probe),) else f"gave shape {shape}"
        except Exception as error:
            problem = f"raised {describe(error)}"
        if problem:
            raise ConfigError(
                f"policy.her needs a reward function that scores a batch of goals from the goals alone. "
                f"On {len(probe)} goals, this env's {problem}."
            )
