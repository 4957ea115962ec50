"""Finding the user's own modules, which usually lie beside the config or in the working folder."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

_IMPORT_PATH = re.compile(r"([A-Za-z_]\w*)[\w.]*:(\S+|[\w.]+\(.*)", re.DOTALL)  # module:name, wherever it stands


def find_modules(tree: dict[str, Any], changes: dict[str, Any], folders: Iterable[Path], trusted: bool) -> None:
    """Puts the folders that hold a module named in `tree` or `changes` into `module_path` and on `sys.path`.

    So config.yaml remembers where they are, and a run evaluates and resumes from any folder. A `tree` that
    is not `trusted` adds nothing to the path.
    """
    given = changes.pop("module_path", tree.get("module_path", []))
    names = {*_modules(tree if trusted else {}), *_modules(changes)} - {"ding_ext"}
    found = [str(folder) for folder in folders if any(_holds(folder, name) for name in names)]
    if paths := list(dict.fromkeys([*map(str, given if isinstance(given, list) else [given]), *found])):
        tree["module_path"] = paths
        sys.path += [path for path in paths if path not in sys.path]


def _modules(value: Any, key: str = "") -> Iterator[str]:
    """The top-level modules that a config names."""
    if isinstance(value, Mapping):
        for name, part in value.items():
            yield from _modules(part, str(name))
    elif isinstance(value, list):
        for part in value:
            yield from _modules(part, key)
    elif key.endswith("import_names"):
        yield str(value).partition(".")[0]
    elif isinstance(value, str) and (match := _IMPORT_PATH.fullmatch(value)):
        yield match[1]


def _holds(folder: Path, name: str) -> bool:
    return name.isidentifier() and ((folder / f"{name}.py").is_file() or any((folder / name).glob("*.py")))
