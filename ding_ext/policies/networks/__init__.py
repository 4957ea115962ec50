"""Networks with written-out gradients. Arrays go in and come out, so torch and the device stay in here."""

from ding_ext.policies.networks.adam import Adam
from ding_ext.policies.networks.network import Architecture, Network, select_device

__all__ = ["Adam", "Architecture", "Network", "select_device"]
