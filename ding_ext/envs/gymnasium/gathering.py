"""Vector envs that gather single ones, as SyncVectorEnv and AsyncVectorEnv do."""

import copy
from collections.abc import Collection
from typing import Any

import numpy as np


def gather_without_loss(env: Any, keys: Collection[str]) -> None:
    """Gymnasium forces each row's value of an info into the first row's dtype and shape: after a 0, 0.5 becomes 0.

    With this, a column of one of the `keys` whose rows differ holds them as objects.
    """

    def add_info(gathered: dict[str, Any], info: dict[str, Any], row: int) -> dict[str, Any]:
        for key in info:
            if key in keys and isinstance(column := gathered.get(key), np.ndarray) and column.dtype != object:
                value = np.asarray(info[key])
                if (value.dtype, value.shape) != (column.dtype, column.shape[1:]):
                    gathered[key] = np.fromiter(column, object)
        if "final_obs" in info:  # the reset that follows may write to it
            info = info | {"final_obs": copy.deepcopy(info["final_obs"])}
        return type(env)._add_info(env, gathered, info, row)

    env._add_info = add_info
