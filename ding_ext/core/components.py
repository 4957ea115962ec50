"""Parts that a config picks by a short name or by module:Class, with their settings beside it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ding_ext.core.errors import ConfigError, suggest
from ding_ext.core.imports import import_object
from ding_ext.core.settings import Settings


@dataclasses.dataclass(frozen=True)
class Catalog:
    """Each class of the kind has a `parameters_class`, whose `path` names it again."""

    key: str  # where a config holds one
    kind: str  # what to call one
    base: type
    names: Mapping[str, str]  # the path of each short name

    def path_of(self, name: str) -> str:
        return self.names.get(name, name)

    def short_name(self, path: str) -> str:
        return next((name for name, known in self.names.items() if known == path), path)

    def find(self, name: str) -> Any:
        if ":" not in name and name not in self.names:
            raise ConfigError(
                f"{self.key}={name} is neither a {self.kind} nor module:Class. {suggest(name, self.names)}"
            )
        cls = import_object(self.path_of(name), self.key)
        if not (isinstance(cls, type) and issubclass(cls, self.base)):
            raise ConfigError(f"{self.key}={name!r} must name a subclass of {self.base.__name__}.")
        return cls

    def resolve(self, value: Any, prefix: str = "") -> Any:
        """The parameter object for a parameter object, a dict with `path`, a short name or module:Class."""
        settings = dict(value) if isinstance(value, Mapping | Settings) else {"path": value}
        if "path" not in settings:
            raise ConfigError(f"{self.key} needs a path that names the {self.kind}. {suggest('', self.names)}")
        name = str(settings["path"])
        return self.find(name).parameters_class.parse({**settings, "path": self.path_of(name)}, prefix)
