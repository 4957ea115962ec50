"""Saving and restoring the parts of a run, as trees of arrays and plain values."""

from typing import Any, ClassVar

import numpy as np


class Stateful:
    """Saves the attributes that `saved` names, in this class and its bases.

    An attribute may be a number, an array, a nest of those, a Generator or another Stateful. Its name, without
    leading underscores, is part of the checkpoint format.
    """

    saved: ClassVar[tuple[str, ...]] = ()

    def state_dict(self) -> dict[str, Any]:
        return state_of(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore(self, state)


def state_of(owner: object) -> dict[str, Any]:
    """It shares memory with its owner, so write it out before the next step."""
    state = {}
    for name in _saved_names(owner):
        value = getattr(owner, name)
        if isinstance(value, Stateful):
            value = value.state_dict()
        elif isinstance(value, np.random.Generator):
            value = value.bit_generator.state
        state[name.lstrip("_")] = value
    return state


def restore(owner: object, state: dict[str, Any]) -> None:
    """Generators and parts are restored in place, as others may hold them too."""
    for name in _saved_names(owner):
        current, value = getattr(owner, name), state[name.lstrip("_")]
        if isinstance(current, Stateful):
            current.load_state_dict(value)
        elif isinstance(current, np.random.Generator):
            current.bit_generator.state = value
        else:
            setattr(owner, name, value)


def _saved_names(owner: object) -> list[str]:
    return [name for base in type(owner).__mro__ for name in vars(base).get("saved", ())]
