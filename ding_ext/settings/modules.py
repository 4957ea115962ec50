"""Finding the user's own modules, which usually lie beside the config or in the working folder."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ding_ext.settings.overrides import flatten

_KEYS_THAT_NAME_MODULES = ".import_names", ".path", ".exploration", ".factory", ".env_id"


def find_modules(tree: dict[str, Any], changes: dict[str, Any], folders: Iterable[Path]) -> None:
    """Puts the folders that hold a module named in `tree` or `changes` into `module_path` and on `sys.path`.

    So config.yaml remembers where they are, and a run evaluates and resumes from any folder.
    """
    values = [value for key, value in flatten(tree | changes).items() if key.endswith(_KEYS_THAT_NAME_MODULES)]
    names = {re.split("[.:]", str(name))[0] for value in values for name in _listed(value)} - {"ding_ext", ""}
    found = [str(folder) for folder in folders if any(_holds(folder, name) for name in names)]
    if paths := list(
        dict.fromkeys([*map(str, _listed(changes.pop("module_path", tree.get("module_path", [])))), *found])
    ):
        tree["module_path"] = paths
        sys.path += [path for path in paths if path not in sys.path]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _holds(folder: Path, name: str) -> bool:
    return name.isidentifier() and ((folder / f"{name}.py").is_file() or any((folder / name).glob("*.py")))
