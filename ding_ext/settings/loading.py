"""From a shipped name, a file or a dict to one merged tree of plain values."""

import json
import os
import re
import runpy
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from ding_ext.core.errors import ConfigError, describe, suggest
from ding_ext.core.imports import quiet
from ding_ext.core.settings import Settings, explain_construction
from ding_ext.settings import text
from ding_ext.settings.limits import check_size
from ding_ext.settings.overrides import merge, nest

Config = str | os.PathLike[str] | Mapping[str, Any]
MAX_FILE_BYTES = 2**20
_SURROGATE_PAIR = re.compile(rb"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)


def shipped_configs() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    folder = package / "config" if (package / "config").is_dir() else package.parent / "config"  # a wheel, a checkout
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def load_config(source: Config) -> dict[str, Any]:
    if isinstance(source, Mapping):
        return _merged(source)
    path = _find(source)
    tree = _run(path) if path.suffix.lower() == ".py" else _read(path)
    return {"exp_name": path.stem} | _merged(tree)


def check_file(source: str) -> None:
    """Refuses a config that cannot be found or parsed, without running or importing anything."""
    if (path := _find(source)).suffix.lower() != ".py":
        _merged(_read(path))


def _find(source: str | os.PathLike[str]) -> Path:
    path, shipped = Path(source).expanduser(), shipped_configs()
    if not path.is_file():
        if str(source) not in shipped:
            raise ConfigError(f"There is no config file or shipped config {source}. {suggest(path.stem, shipped)}")
        path = shipped[str(source)]
    if path.suffix.lower() not in (".py", ".yaml", ".yml", ".json"):
        raise ConfigError(f"{path} must be a .py, .yaml or .json file.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is larger than the limit of 1 MiB for a config.")
    return path


def read_tree(path: Path) -> dict[str, Any]:
    return plain(_read(path))


def _read(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
        if path.suffix.lower() == ".json":  # the one thing that JSON has and YAML lacks
            content = _SURROGATE_PAIR.sub(lambda pair: json.loads(b'"%s"' % pair[0]).encode(), content)
        tree = text.parse(content, str(path))
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    if not isinstance(tree, dict):
        raise ConfigError(f"{path} must hold a mapping of settings, with env and policy sections.")
    return tree


def _run(path: Path) -> dict[str, Any]:
    folders = [folder for folder in (str(path.resolve().parent), str(Path.cwd())) if folder not in sys.path]
    sys.path += folders  # it may import the user's own modules
    try:
        with quiet():
            names = runpy.run_path(str(path))
    except SyntaxError as error:
        raise ConfigError(f"{error.filename or path}, line {error.lineno}: {error.msg}.") from None
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        cause = explain_construction(error) if isinstance(error, ValidationError) else describe(error)
        raise ConfigError(f"{path}{f', line {lines[-1]}' if lines else ''}: {cause}") from error
    finally:
        sys.path[:] = [folder for folder in sys.path if folder not in folders]
    if "main_config" not in names:
        raise ConfigError(f"{path} defines no main_config.")
    return {name: names[name] for name in ("main_config", "create_config") if name in names}


def _merged(tree: Mapping[str, Any]) -> dict[str, Any]:
    tree = as_typed(tree)
    if "main_config" not in tree:
        return nest(tree)
    main, create = tree.pop("main_config"), tree.pop("create_config", {})
    if not isinstance(main, dict) or not isinstance(create, dict):
        raise ConfigError("main_config and create_config must be dicts.")
    return merge(merge(nest(main), nest(create)), nest(tree))


def as_typed(value: Any) -> Any:
    """A plain copy of what a user gave, if it is within the limits. Its numbers keep their spelling."""
    check_size(value, "The config")
    return plain(value, keep_spelling=True)


def plain(value: Any, keep_spelling: bool = False) -> Any:
    """A deep copy made of dicts, lists and Python scalars."""
    if isinstance(value, Settings):
        value = dict(value)
    if isinstance(value, Mapping):
        return {key: plain(part, keep_spelling) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part, keep_spelling) for part in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, text.Spelled) and not keep_spelling:
        return value.real
    return os.fspath(value) if isinstance(value, os.PathLike) else value
