"""Recommenders: RecSim, SlateQ, click logs and their estimators."""

import ding_ext.envs  # noqa: F401 (it loads RecSim's envs, and so must come before any of their modules)
