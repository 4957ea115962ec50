"""From a config and its overrides to a checked Experiment, with every name looked up."""

from ding_ext.resolve.experiment import Experiment, resolve

__all__ = ["Experiment", "resolve"]
