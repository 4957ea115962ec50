"""Networks with written-out gradients. Arrays go in and come out, so torch and the device stay in here."""

from ding_ext.policies.networks.network import Architecture, Network, select_device
from ding_ext.policies.networks.optimizers import OPTIMIZERS, Adam

__all__ = ["OPTIMIZERS", "Adam", "Architecture", "Network", "select_device"]
