"""Playing a policy, and recording what happened as a log of slates."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Transitions, VectorEnv
from ding_ext.core.randomness import derive_seed
from ding_ext.core.spaces import action_mask
from ding_ext.core.trees import Tree, clear_rows, tree_map
from ding_ext.envs.stepping import checked_reset, checked_step
from ding_ext.policies import Policy
from ding_ext.recommenders.logs.choices import Choice, Chooser
from ding_ext.recommenders.logs.schema import CLICK, Schema
from ding_ext.settings.run import MAX_EPISODES

_ON_SHOWN_ROWS = "position", "click", "reward", "propensity", "response_"


def play_slates(policy: Policy, envs: VectorEnv, episodes: int, seed: int, max_steps: int) -> Iterator[pa.Table]:
    """One whole session of each env at a time, as taking the first sessions to end would favour the short ones."""
    schema, count = Schema.of_space(envs.task.observation_space), envs.task.num_envs
    first_session, seed = seed * MAX_EPISODES, derive_seed(seed, "log")  # so that logs of two seeds can be joined
    choose = Chooser(policy.for_evaluation(derive_seed(seed, "policy")), envs.task)
    for played in range(0, episodes, count):
        checked_reset(envs, derive_seed(seed, "envs", played))
        playing, memory = np.arange(count) < episodes - played, None
        sessions = first_session + played + np.arange(count)
        steps: list[dict[str, np.ndarray]] = []
        while playing.any() and len(steps) < max_steps:
            choice = choose(envs.obs, memory)
            step = checked_step(envs, choice.action)
            memory = clear_rows(choice.memory, step.done)
            columns = {"session": sessions[:, None], "step": np.full((count, 1), len(steps))}
            steps.append({name: x[playing] for name, x in (columns | _columns(schema, choice, step)).items()})
            playing = playing & ~step.done
        yield _table({name: np.concatenate([step[name] for step in steps]) for name in steps[0]})


def _columns(schema: Schema, choice: Choice, step: Transitions) -> dict[str, np.ndarray]:
    """Each as [envs, candidates], or [envs, 1] where a step has one value."""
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
    order = columns["session"][:, 0].argsort(kind="stable")
    unshown = columns["position"][order] == 0
    kept, arrays = columns.pop("offered")[order] | ~unshown, {}
    for name, values in columns.items():
        mask = unshown[kept] if name.startswith(_ON_SHOWN_ROWS) else None
        arrays[name] = pa.array(np.broadcast_to(values[order], unshown.shape)[kept], mask=mask)
    return pa.table(arrays)
