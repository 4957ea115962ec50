"""Saving and restoring the parts of a run, as trees of arrays and plain values."""

from typing import Any, ClassVar

import numpy as np


class Stateful:
    """Saves the attributes that `saved` names, in this class and its bases.

    An attribute may be a number, an array, a nest of those, a Generator or another Stateful. Its name, without
    leading underscores, is part of the checkpoint format.
    """

    saved: ClassVar[tuple[str, ...]] = ()
    added_later: ClassVar[tuple[str, ...]] = ()  # those that an older checkpoint lacks. They keep their first value

    def state_dict(self) -> dict[str, Any]:
        """The state. It shares memory with this object, so write it out before the next step."""
        state = {}
        for name in self._saved_names():
            value = getattr(self, name)
            if isinstance(value, Stateful):
                value = value.state_dict()
            elif isinstance(value, np.random.Generator):
                value = value.bit_generator.state
            state[name.lstrip("_")] = value
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restores the state. Generators and parts are restored in place, as others may hold them too."""
        optional = self._declared("added_later")
        for name in self._saved_names():
            if name.lstrip("_") not in state and name in optional:
                continue
            current, value = getattr(self, name), state[name.lstrip("_")]
            if isinstance(current, Stateful):
                current.load_state_dict(value)
            elif isinstance(current, np.random.Generator):
                current.bit_generator.state = value
            else:
                setattr(self, name, value)

    def _saved_names(self) -> list[str]:
        return self._declared("saved")

    def _declared(self, attribute: str) -> list[str]:
        return [name for base in type(self).__mro__ for name in vars(base).get(attribute, ())]
