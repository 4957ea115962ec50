"""A Task as text, so that a checkpoint's policy can be built without its env."""

import functools
import json
from typing import Any, NoReturn

import numpy as np
from gym import spaces

from ding_ext.core.errors import RunError
from ding_ext.core.protocols import Goal, Interface, Task
from ding_ext.core.spaces import ListSpace, ShiftedChoices, SlateSpace, ordered_dict_space


def dump_task(task: Task) -> str:
    fields = task._asdict() | {"interface": task.interface._asdict(), "goal": task.goal and task.goal[:2]}
    return json.dumps(fields, default=_encode)


def parse_task(text: str) -> Task:
    fields = json.loads(text, object_hook=_decode)
    interface = Interface(**fields["interface"] | {"discrete_shape": tuple(fields["interface"]["discrete_shape"])})
    goal = fields["goal"] and Goal(fields["goal"][0], fields["goal"][1], _no_score)
    return Task(**fields | {"interface": interface, "goal": goal, "track": tuple(fields["track"])})


def _encode(value: Any) -> Any:
    """What JSON lacks, as {"": [kind, *arguments]}."""
    if isinstance(value, np.ndarray | np.generic):
        uniform = value.size and (value == value.flat[0]).all()
        return value.flat[0].item() if uniform else value.tolist()
    if isinstance(value, slice):
        return {"": ["slice", value.start, value.stop, value.step]}
    if isinstance(value, spaces.Dict):
        return {"": ["Dict", list(value.spaces.items())]}
    if isinstance(value, spaces.Tuple):
        return {"": ["Tuple", list(value.spaces)]}
    if isinstance(value, ListSpace):
        return {"": ["List", value.element, value.stacked]}
    if isinstance(value, SlateSpace):
        return {"": ["Slate", value.num_candidates, value.slate_size]}
    if isinstance(value, spaces.MultiBinary):
        return {"": ["MultiBinary", value.shape[0] if len(value.shape) == 1 else value.shape]}
    if isinstance(value, spaces.Discrete):
        return {"": ["Discrete", value.n, value.start, value.dtype.name]}
    if isinstance(value, spaces.MultiDiscrete):
        return {"": ["MultiDiscrete", value.nvec.tolist(), value.dtype.name]}
    kind = "ShiftedChoices" if isinstance(value, ShiftedChoices) else "Box"
    return {"": [kind, value.low, value.high, value.shape, value.dtype.name]}


def _decode(fields: dict[str, Any]) -> Any:
    return _KINDS[fields[""][0]](*fields[""][1:]) if "" in fields else fields


def _discrete(n: int, start: int, dtype: str) -> spaces.Discrete:
    space = spaces.Discrete(n, start=start)
    space.dtype = np.dtype(dtype)
    return space


def _box(low: Any, high: Any, shape: list[int], dtype: str, cls: type[spaces.Box] = spaces.Box) -> spaces.Box:
    return cls(np.full(shape, low, dtype), np.full(shape, high, dtype), tuple(shape), np.dtype(dtype))


def _no_score(achieved: np.ndarray, desired: np.ndarray) -> NoReturn:
    raise RunError("Only the env can score a goal, and this policy was loaded without it.")


_KINDS: dict[str, Any] = {
    "slice": slice,
    "Dict": lambda parts: ordered_dict_space(dict(parts)),
    "Tuple": spaces.Tuple,
    "List": ListSpace,
    "Slate": SlateSpace,
    "MultiBinary": spaces.MultiBinary,
    "Discrete": _discrete,
    "MultiDiscrete": spaces.MultiDiscrete,
    "Box": _box,
    "ShiftedChoices": functools.partial(_box, cls=ShiftedChoices),
}
