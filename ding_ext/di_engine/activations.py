"""Layers such as `nn.Tanh()` in DI-engine's config, which config.yaml holds as {path: torch.nn:Tanh, kwargs: {}}."""

import inspect
from collections.abc import Mapping
from typing import Any

from torch import nn

from ding_ext.core.errors import ConfigError, describe
from ding_ext.core.imports import import_object


def describe_activations(section: Mapping[str, Any]) -> dict[str, Any]:
    described = dict(section)
    for key, value in section.items():
        if isinstance(value, Mapping):
            described[key] = describe_activations(value)
        elif isinstance(value, nn.Module) and _is_activation(key):
            described[key] = _describe(key, value)
    return described


def build_activations(section: Mapping[str, Any]) -> dict[str, Any]:
    built = dict(section)
    for key, value in section.items():
        if _is_activation(key) and isinstance(value, str) and ":" in value:
            built[key] = _build(key, value, {})
        elif _is_activation(key) and isinstance(value, Mapping) and "path" in value:
            built[key] = _build(key, value["path"], value.get("kwargs", {}))
        elif isinstance(value, Mapping):
            built[key] = build_activations(value)
    return built


def _is_activation(key: object) -> bool:
    return str(key).endswith("activation")


def _describe(key: str, layer: nn.Module) -> dict[str, Any]:
    cls = type(layer)
    if getattr(nn, cls.__name__, None) is not cls or layer.state_dict() or list(layer.children()):
        raise ConfigError(f"{key}={layer} cannot be saved. Write it as {{path: module:Class, kwargs: {{...}}}}.")
    arguments = inspect.signature(cls).parameters
    kwargs = {name: value for name, value in vars(layer).items() if name in arguments}
    return {"path": f"torch.nn:{cls.__name__}", "kwargs": kwargs}


def _build(key: str, path: str, kwargs: Mapping[str, Any]) -> nn.Module:
    cls = import_object(path, key)
    if not (isinstance(cls, type) and issubclass(cls, nn.Module)):
        raise ConfigError(f"{key}={path} is not a torch.nn.Module, such as torch.nn:Tanh.")
    try:
        return cls(**kwargs)
    except TypeError as error:
        raise ConfigError(f"{key}={path} cannot be built. {describe(error)}") from error
