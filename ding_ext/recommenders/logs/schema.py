"""Which column of a log holds which number of an observation."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.core.spaces import ACTION_MASK, Path, SlateSpace, leaf_spaces, ordered_dict_space, space_map
from ding_ext.core.trees import Tree, at_path
from ding_ext.recommenders.observations import slate_parts
from ding_ext.recommenders.recsim.simulator import recsim_spaces
from ding_ext.tables.keys import keys_of

PARTS = "user", "item", "response"
CLICK = "click"


@dataclasses.dataclass(frozen=True, eq=False)
class Feature:
    """One column. Its categories are held as hashes, since any column may identify people."""

    column: str  # its name, folded
    keys: np.ndarray | None = None  # each category's hash, at the index that is its code. None for a number
    has_spare: bool = True  # whether one code more stands for rare and unseen categories
    spelling: str = ""  # its name in the log's header

    @property
    def space(self) -> spaces.Space:
        if self.keys is None:
            return spaces.Box(-np.inf, np.inf, (), np.float32)
        return spaces.Discrete(len(self.keys) + self.has_spare)

    def codes(self, texts: Sequence[str]) -> np.ndarray:
        """The code after the last, for a text that is none of the categories."""
        return self.codes_of_keys(keys_of(texts))

    def codes_of_keys(self, keys: np.ndarray) -> np.ndarray:
        in_order, codes = self._sorted
        places = np.searchsorted(in_order[:-1], keys)
        return np.where(in_order[places] == keys, codes[places], codes[-1])

    @functools.cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys and their codes, each with one entry more for what lies beyond."""
        keys = np.asarray(self.keys)
        order = keys.argsort()
        return np.append(keys[order], 0), np.append(order, len(keys))


class Part(NamedTuple):
    """The user, one item or one response: a space, and a feature for each of its numbers, in order."""

    space: spaces.Space
    features: list[Feature]

    @classmethod
    def of_space(cls, part: str, space: spaces.Space) -> Self:
        """Names each number after the keys that lead to it: user_3, item_quality."""
        features = []
        for path, leaf in _own_leaves(part, space):
            name = "_".join(map(str, (part, *path))).lower()
            numbered = [f"{name}_{index}" for index in range(math.prod(leaf.shape))]
            features += [Feature(column=column) for column in (numbered if leaf.shape or not path else [name])]
        return cls(space, features)

    @classmethod
    def of_features(cls, part: str, features: Sequence[Feature]) -> Self:
        """The reverse: user_0, user_1 and so on are one vector, and any other columns a Dict."""
        keys = [feature.column.removeprefix(f"{part}_") for feature in features]
        if len({*keys, CLICK}) <= len(keys):  # such as age beside user_age
            keys = [feature.column for feature in features]
        is_vector = all(key == str(i) and features[i].keys is None for i, key in enumerate(keys))
        if is_vector and part != "response":
            return cls(spaces.Box(-np.inf, np.inf, (len(keys),), np.float32), list(features))
        by_key = dict(sorted(zip(keys, features, strict=True), key=lambda pair: pair[0]))
        fields = {key: feature.space for key, feature in by_key.items()}
        return cls(
            spaces.Dict(fields | ({CLICK: spaces.Discrete(2)} if part == "response" else {})), [*by_key.values()]
        )


@dataclasses.dataclass(frozen=True)
class Schema:
    parts: Mapping[str, Part]

    @classmethod
    def of_space(cls, space: spaces.Space) -> Self:
        """That of a slate env's observations."""
        found = slate_parts(space, needed_by="A log")
        return cls({part: Part.of_space(part, space) for part, space in zip(PARTS, found, strict=True)})

    def env_spaces(self, slates: SlateSpace, ragged: bool = False) -> tuple[spaces.Dict, spaces.Space]:
        """Of observations and actions, as a simulator would have them."""
        user, item, response = (part.space for part in self.parts.values())
        observations, actions = recsim_spaces(user, item, response, slates)
        mask = {ACTION_MASK: spaces.Box(0, 1, (slates.num_candidates,), np.int8)} if ragged else {}
        return ordered_dict_space(observations.spaces | mask), actions

    def leaves(self, part: str) -> list[tuple[Path, spaces.Space, list[Feature]]]:
        """Each leaf with its features. A response's click is left out, as it has a column of its own."""
        space, features = self.parts[part]
        rest = iter(features)
        return [
            (path, leaf, [next(rest) for _ in range(math.prod(leaf.shape))]) for path, leaf in _own_leaves(part, space)
        ]

    def nest(self, part: str, arrays: Mapping[Path, np.ndarray]) -> Tree:
        space = self.parts[part].space
        in_order = (arrays[path] for path, _ in leaf_spaces(space))
        return space_map(lambda _: next(in_order), space)

    def columns(self, part: str, tree: Tree, rows: int) -> dict[str, np.ndarray]:
        """A batch of `rows` values as a flat array for each feature."""
        columns: dict[str, np.ndarray] = {}
        for path, _, features in self.leaves(part):
            values = np.reshape(at_path(tree, path), (rows, len(features)))
            columns |= {feature.column: values[:, index] for index, feature in enumerate(features)}
        return columns


def slates_of(task: Task) -> SlateSpace:
    """Read from the observations, so that it holds where slates are numbered too."""
    Schema.of_space(task.observation_space)  # refuses what is no slate env
    if not isinstance(task.action_space, SlateSpace | spaces.Discrete):
        raise ConfigError(f"A log needs slates as actions, but this env's are {task.action_space}.")
    return SlateSpace(len(task.observation_space["doc"].spaces), len(task.observation_space["response"]))


def _own_leaves(part: str, space: spaces.Space) -> list[tuple[Path, spaces.Space]]:
    return [(path, leaf) for path, leaf in leaf_spaces(space) if (part, path) != ("response", (CLICK,))]
