"""A Minari dataset's folder as a ControlLog. The library itself needs NumPy 2, so h5py reads its file."""

import json
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gym import spaces

from ding_ext.control_logs.log import ControlLog, listed
from ding_ext.core.errors import ConfigError, Notice
from ding_ext.core.imports import import_extra
from ding_ext.tables.files import MAX_CELLS
from ding_ext.tables.names import fold, matches, natural

_FILE = "main_data.hdf5"


def minari_file(path: Path) -> Path | None:
    """`path` may be the dataset's folder, its `data` folder, or the file."""
    if path.suffix.lower() in (".hdf5", ".h5"):
        return path
    if (path / "data" / "metadata.json").is_file() and not (path / "data" / _FILE).is_file():
        raise ConfigError(f"{path} has no data/{_FILE}. Of Minari's formats, only HDF5 is read.")
    return next((file for file in (path / "data" / _FILE, path / _FILE) if file.is_file()), None)


def read_minari(path: Path, ignore: Sequence[str]) -> ControlLog:
    h5py, episodes, cells = import_extra("h5py", "logs"), [], 0
    try:
        with h5py.File(path, "r") as file:
            if not len(file):
                raise ConfigError(f"{path} has no episodes.")
            for name in sorted(file, key=natural):
                fields = {
                    key: x
                    for key, x in _leaves(file[name]["observations"], "obs").items()
                    if not matches(key, ignore) and not matches(key.removeprefix("obs_"), ignore)
                }
                parts = {"obs": {key: x for key, x in fields.items() if x.dtype.kind in "biuf"}}
                parts["action"] = _leaves(file[name]["actions"], "action")
                if (cells := cells + sum(leaf.size for part in parts.values() for leaf in part.values())) > MAX_CELLS:
                    raise ConfigError(f"{path} is too large: the limit is {MAX_CELLS:,} numbers.")
                episodes.append(_episode(file[name], parts, f"{path}, {name}"))
            obs_names, action_names = map(_names, parts.values())
            metadata = path.with_name("metadata.json")  # before Minari 0.5, the file's own attributes held it
            declared = _declared(json.loads(metadata.read_bytes()) if metadata.is_file() else file.attrs)
            lengths, obs, after, action, reward, terminated = map(np.concatenate, zip(*episodes, strict=True))
    except ConfigError:
        raise
    except (OSError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise ConfigError(f"Cannot read {path} as a Minari dataset of numbers: {error}.") from None
    if texts := [key for key in fields if key not in parts["obs"]]:
        warnings.warn(f"Fields of text are not used: {listed(texts)}.", Notice, stacklevel=1)
    roles = f"It is a Minari dataset: obs = {listed(obs_names)}; action = {listed(action_names)}."
    return ControlLog(
        lengths, obs, after, action, reward, terminated, obs_names, action_names, roles, declared=declared
    )


def _declared(metadata: Mapping[str, Any]) -> tuple[spaces.Space | None, spaces.Space | None]:
    """Of observations and actions, where those say more than the numbers do. Each is a text of JSON."""
    obs, action = (json.loads(metadata.get(key, "{}")) for key in ("observation_space", "action_space"))
    found = [
        spaces.Discrete(x["n"], start=x.get("start", 0)) if x.get("type") == "Discrete" else None for x in (obs, action)
    ]
    if action.get("type") == "Box" and action["dtype"].startswith("float"):
        return found[0], spaces.Box(np.float32(action["low"]), np.float32(action["high"]), tuple(action["shape"]))
    return found[0], found[1]


def _episode(group: Any, parts: dict[str, dict[str, Any]], where: str) -> tuple[np.ndarray, ...]:
    obs, action = (
        np.concatenate([np.reshape(leaf, (len(leaf), -1)) for leaf in part.values()], 1, dtype=np.float32)
        for part in parts.values()
    )
    reward, terminated = np.ravel(group["rewards"]).astype(np.float32), np.ravel(group["terminations"]).astype(bool)
    if not len(obs) - 1 == len(action) == len(reward) == len(terminated) > 0:
        raise ConfigError(f"{where}: it has {len(obs)} observations for {len(action)} actions, and needs one more.")
    if not all(np.isfinite(array).all() for array in (obs, action, reward)):
        raise ConfigError(f"{where}: it holds a NaN or an infinity.")
    if terminated[:-1].any():
        raise ConfigError(f"{where}: it terminates at step {terminated.argmax()}, but has later steps.")
    return np.array([len(action)]), obs[:-1], obs[1:], action, reward, terminated


def _leaves(node: Any, name: str) -> dict[str, Any]:
    """A Dict or a Tuple is a group. Minari names the parts of a Tuple _index_0, _index_1 and so on."""
    if not hasattr(node, "keys"):
        return {fold(name): node}
    keys = sorted(node, key=natural) if "_index_0" in node else sorted(node)
    parts = [_leaves(node[key], f"{name}_{key.removeprefix('_index_')}") for key in keys]
    return {name: leaf for part in parts for name, leaf in part.items()}


def _names(leaves: dict[str, Any]) -> list[str]:
    return [
        name if leaf.ndim == 1 and name != "obs" else f"{name}_{index}"
        for name, leaf in leaves.items()
        for index in range(leaf.size // len(leaf))
    ]
