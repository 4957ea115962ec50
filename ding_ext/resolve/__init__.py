"""From a config and its overrides to a checked Experiment, with every name looked up."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ding_ext.core.errors import ConfigError
from ding_ext.policies import POLICIES
from ding_ext.resolve.arrays import array_experiment
from ding_ext.resolve.experiment import Experiment
from ding_ext.resolve.overriding import apply_overrides
from ding_ext.resolve.stock import stock_experiment
from ding_ext.settings.loading import Source, load_config
from ding_ext.settings.overrides import get
from ding_ext.settings.run import RunSettings

__all__ = ["Experiment", "resolve"]


def resolve(source: Source, overrides: Mapping[str, Any] | None = None) -> Experiment:
    tree = load_config(source)
    beside = [] if isinstance(source, Mapping) else [Path(source).expanduser().resolve().parent]
    overridden = apply_overrides(tree, overrides or {}, [*beside, Path.cwd()])
    for section in "env", "policy":
        if not isinstance(get(tree, f"{section}.type"), str):
            RunSettings.parse(tree | {"env": {"type": ""}, "policy": {}})  # a misspelt section is the likely cause
            raise ConfigError(f"{section}.type must be a name. `ding-ext list` shows the choices.")
    return (array_experiment if tree["policy"]["type"] in POLICIES else stock_experiment)(tree, overridden)
