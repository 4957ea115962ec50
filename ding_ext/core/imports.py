"""Importing by name: users' modules, optional extras and noisy libraries."""

import contextlib
import functools
import importlib
import importlib.util
import logging
import uuid
import warnings
from collections.abc import Callable, Iterator
from types import ModuleType, SimpleNamespace
from typing import Any

from ding_ext.core.errors import ConfigError, describe

UNNAMED = SimpleNamespace()  # what `name_of` had to give a name


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Hides Python warnings and log messages, for the imports and set-up of wrapped libraries."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(record=True):  # recorded, since some libraries turn their warnings back on
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)


def import_module(name: str, setting: str) -> ModuleType:
    """Imports a module that the config names under `setting`."""
    try:
        with quiet():
            return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"{setting}: cannot import {name!r} ({describe(error)}).") from error


def import_object(path: str, setting: str) -> Any:
    """Imports `module:name`."""
    module, _, name = path.partition(":")
    if not module or not name:
        raise ConfigError(f"{setting}={path!r} must have the form module:name.")
    try:
        return functools.reduce(getattr, name.split("."), import_module(module, setting))
    except AttributeError:
        if module in ("__main__", __name__):
            raise ConfigError(
                f"{setting}={path!r} was defined in the script that trained this run, and cannot be imported. "
                "Put it in a module, and name that in an override."
            ) from None
        raise ConfigError(f"{setting}={path!r}: the module {module} has no {name!r}.") from None


def name_of(function: Callable[..., Any]) -> str:
    """A `module:name` for `import_object`. That of a lambda or a local class holds in this process only."""
    path = f"{getattr(function, '__module__', '')}:{getattr(function, '__qualname__', '')}"
    with contextlib.suppress(ConfigError):
        if import_object(path, "") is function:
            return path
    name = next((name for name, known in vars(UNNAMED).items() if known is function), f"env_{uuid.uuid4().hex[:8]}")
    setattr(UNNAMED, name, function)
    return f"{__name__}:UNNAMED.{name}"


def import_extra(name: str, extra: str) -> ModuleType:
    """Imports a module that one of our extras installs."""
    package = name.partition(".")[0]
    if importlib.util.find_spec(package) is None:
        raise ConfigError(f'{package} is not installed. In the ding_ext checkout, run: pip install ".[{extra}]"')
    with quiet():
        return importlib.import_module(name)
