"""Playing a policy, and recording what happened as a log of slates."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Transitions, VectorEnv
from ding_ext.core.randomness import derive_seed
from ding_ext.core.spaces import action_mask
from ding_ext.core.trees import Tree, tree_map
from ding_ext.evaluation.episodes import Stage
from ding_ext.policies import Policy
from ding_ext.policies.base import Extras
from ding_ext.recommenders.logs.choices import Choice, Chooser
from ding_ext.recommenders.logs.schema import CLICK, Schema
from ding_ext.settings.run import MAX_EPISODES

_ON_SHOWN_ROWS = "position", "click", "reward", "propensity", "response_"


class _SlateStage(Stage):
    def act(self, policy: Policy, memory: Tree) -> tuple[Tree, Extras]:
        choice = Chooser(policy, self.envs.task)(self.envs.obs, memory)
        return choice.action, {"state": choice.memory, "choice": choice}


def play_slates(
    policy: Policy,
    envs: VectorEnv,
    episodes: int,
    seed: int,
    max_steps: int,
    make_one: Callable[[], VectorEnv] | None = None,
) -> Iterator[pa.Table]:
    schema, stage = Schema.of_space(envs.task.observation_space), _SlateStage(envs, make_one=make_one)
    for rows in stage.record(policy, derive_seed(seed, "log"), episodes, max_steps, partial(_columns, schema)):
        sessions = seed * MAX_EPISODES + rows.pop("episode")  # so that logs of two seeds can be joined
        yield _table({"session": sessions[:, None], "step": rows.pop("step")[:, None]} | rows)


def _columns(schema: Schema, step: Transitions, extras: Extras) -> dict[str, np.ndarray]:
    """Each as [envs, candidates], or [envs, 1] where a step has one value."""
    choice: Choice = extras["choice"]
    envs, slots = choice.slate.shape
    documents, rows = list(step.obs["doc"].values()), np.arange(envs)[:, None]

    def side_by_side(part: str, trees: Tree) -> dict[str, np.ndarray]:
        joined = tree_map(lambda *leaves: np.stack(leaves, 1), *trees)
        return {name: x.reshape(envs, -1) for name, x in schema.columns(part, joined, envs * len(trees)).items()}

    def by_candidate(by_slot: np.ndarray) -> np.ndarray:
        spread = np.zeros((envs, len(documents)), by_slot.dtype)
        spread[rows, choice.slate] = by_slot
        return spread

    if (np.diff(np.sort(choice.slate)) == 0).any():
        raise ConfigError("This policy shows a document twice in one slate, which a log cannot hold.")
    clicks = np.stack([slot[CLICK] for slot in step.next_obs["response"]], 1).astype(np.int8)
    earner = np.arange(slots) == clicks.argmax(1)[:, None]  # an env pays for the slate: its first click, or first slot
    outcomes = {"position": np.arange(1, slots + 1), "click": clicks, "reward": earner * step.reward[:, None]}
    if choice.chances is not None:
        outcomes["propensity"] = choice.chances[rows, np.arange(slots), choice.slate]
    offered = action_mask(step.obs) if choice.action.ndim == 2 else None  # numbered slates have a mask of their own
    return {
        "offered": np.ones((envs, len(documents)), bool) if offered is None else offered,
        "item": np.tile(np.arange(len(documents)), (envs, 1)),
        **tree_map(by_candidate, outcomes),
        **side_by_side("user", [step.obs["user"]]),
        **side_by_side("item", documents),
        **tree_map(by_candidate, side_by_side("response", step.next_obs["response"])),
    }


def _table(columns: dict[str, np.ndarray]) -> pa.Table:
    unshown = columns["position"] == 0
    kept, arrays = columns.pop("offered") | ~unshown, {}
    for name, values in columns.items():
        mask = unshown[kept] if name.startswith(_ON_SHOWN_ROWS) else None
        arrays[name] = pa.array(np.broadcast_to(values, unshown.shape)[kept], mask=mask)
    return pa.table(arrays)
