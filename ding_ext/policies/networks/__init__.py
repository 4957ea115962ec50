"""Torch modules with a forward pass only, and what trains them."""

from ding_ext.policies.networks.mlp import MLP, Architecture
from ding_ext.policies.networks.network import Network, select_device
from ding_ext.policies.networks.optimizers import OPTIMIZERS, Adam

__all__ = ["MLP", "OPTIMIZERS", "Adam", "Architecture", "Network", "select_device"]
