"""Checkpoints: trees of arrays and plain values, which load without running any code."""

import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ding_ext.core.errors import RunError
from ding_ext.runs.files import FORMAT, atomic, check_format


def save_checkpoint(path: Path, content: dict[str, Any]) -> None:
    with atomic(path) as file:
        torch.save(_map(_to_tensor, {"format": FORMAT, **content}), file)


def load_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:  # torch.load itself ignores the checksums
                raise zipfile.BadZipFile("a checksum is wrong")
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise RunError(f"{path} is damaged or foreign: it holds pickled objects, which are never loaded.") from error
    except Exception as error:
        raise RunError(f"The checkpoint {path} is damaged ({error}). Nothing was changed.") from error
    check_format(content.get("format") if isinstance(content, dict) else None, path)
    return _map(lambda leaf: leaf.numpy() if isinstance(leaf, torch.Tensor) else leaf, content)


def _to_tensor(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray):
        return torch.from_numpy(np.require(leaf, requirements=["C", "W"]))
    if isinstance(leaf, np.generic):
        return leaf.item()
    if leaf is None or type(leaf) in (bool, int, float, str):
        return leaf
    raise RunError(f"A checkpoint holds only arrays, numbers and text, but `saved` names a {type(leaf).__name__}.")


def _map(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: _map(function, part) for key, part in tree.items()}
    if isinstance(tree, list | tuple):
        return (list if isinstance(tree, list) else tuple)(_map(function, part) for part in tree)
    return function(tree)
