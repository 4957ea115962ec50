"""Torch modules with a forward pass only, and what trains them."""

from ding_ext.policies.networks.mlp import MLP, Architecture
from ding_ext.policies.networks.network import Network, select_device
from ding_ext.policies.networks.optimizers import OPTIMIZERS, Adam
from ding_ext.policies.networks.recording import fresh, metric

__all__ = ["MLP", "OPTIMIZERS", "Adam", "Architecture", "Network", "fresh", "metric", "select_device"]
