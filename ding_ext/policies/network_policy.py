"""Keeping track of a policy's networks and optimisers: which are its weights, and what a resume needs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from ding_ext.core.errors import ConfigError
from ding_ext.core.state import Stateful
from ding_ext.policies.base import Policy, Weights
from ding_ext.policies.networks import Adam, Network
from ding_ext.policies.normalization import RunningMoments


class NetworkPolicy(Policy):
    """Its networks and optimisers are saved for a resume. `saved` names any other state."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.weight_holders: dict[str, Stateful] = {}  # networks, and whatever else has a flat dict of arrays as state
        self._optimizers: list[Adam] = []

    def add_network(self, name: str, module: nn.Module) -> Network:
        """Makes any module a part of the weights."""
        if name in self.weight_holders:
            raise ConfigError(f"{type(self).__name__} has two sets of weights named {name!r}. Give each its own name.")
        self.weight_holders[name] = network = Network(module, self.device)
        return network

    def get_weights(self) -> Weights:
        states = {name: holder.state_dict() for name, holder in self.weight_holders.items()}
        return {f"{name}.{key}": np.array(array) for name, state in states.items() for key, array in state.items()}

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        super().set_weights(weights)
        for name, holder in self.weight_holders.items():
            holder.load_state_dict({key: np.array(weights[f"{name}.{key}"]) for key in holder.state_dict()})

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"nested": [part.state_dict() for part in self._nested_parts()]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for part, saved in zip(self._nested_parts(), state.get("nested", []), strict=True):
            part.load_state_dict(saved)

    def _check_modules_are_saved(self) -> None:
        """Any other would start afresh, unnoticed, in a resume, in `ding-ext eval` and in an export."""
        networks = [part for part in [*self._parts(), *vars(self).values()] if isinstance(part, Network)]
        known = {parameter for network in networks for parameter in network.parameters}
        for name, value in vars(self).items():
            parameters = value.parameters() if isinstance(value, nn.Module) else ()
            if any(parameter.requires_grad and parameter not in known for parameter in parameters):
                raise ConfigError(
                    f"{type(self).__name__}.{name} is a module that would not be saved. Pass it to "
                    "self.add_network(name, module), or freeze it with requires_grad_(False)."
                )

    def _parts(self) -> list[Stateful]:
        return [*self.weight_holders.values(), *self._optimizers]

    def _nested_parts(self) -> list[Stateful]:
        """Those that are no attribute of their own, as in a list of critics."""
        named = {id(getattr(self, name)) for name in self._saved_names()}
        return [part for part in self._parts() if id(part) not in named]

    def _saved_names(self) -> list[str]:
        kinds, first_names = Network | Adam | RunningMoments, dict[int, str]()
        for name, value in vars(self).items():
            if isinstance(value, kinds):
                first_names.setdefault(id(value), name)
        return list(dict.fromkeys([*super()._saved_names(), *first_names.values()]))
