"""Finding a run's weights, and the config that they were trained with."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gym import spaces

from ding_ext.core.errors import ConfigError
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.spaces import parse_task
from ding_ext.settings import text
from ding_ext.settings.overrides import flatten, get
from ding_ext.tables.settings import NO_SIMULATOR

# A change of these can leave every shape as it was, and still give the weights another meaning.
_MEANING = "policy.model.", "env.flatten_obs", "env.rescale_actions"
_HARMLESS, _ENCODER = "policy.model.init_scale", "policy.model.encoder"


class StoredWeights(NamedTuple):
    arrays: dict[str, np.ndarray]
    config: dict[str, Any]
    task: str | None  # as `dump_task` gives it. None where only the env knows its spaces
    ranges: Mapping[str, np.ndarray] = {}  # of the observations in training, as `Ranges` has them

    def give_to(self, policy: Any, config: Mapping[str, Any], remedy: str) -> None:
        """Refuses a policy that they do not fit, or whose `config` would read them in another way."""
        try:
            policy.set_weights(self.arrays)
        except ValueError as error:
            hint = " For an env's own spaces, train with --env beside --data." if self.logged_actions else ""
            raise ConfigError(f"{error} {remedy}{hint}") from None
        self._check_actions(policy, remedy)
        given = _meaning(config)
        for key, trained in _meaning(self.config).items():
            if given.get(key, trained) != trained:
                raise ConfigError(
                    f"The weights were trained with {key}={trained!r}, and this has {given[key]!r}. {remedy}"
                )

    @property
    def logged_actions(self) -> Any:
        """The space that its log showed, for a run with no simulator. Else None."""
        is_from_a_log = self.task is not None and get(self.config, "env.type") == NO_SIMULATOR
        return parse_task(self.task or "").action_space if is_from_a_log else None

    def _check_actions(self, policy: Any, remedy: str) -> None:
        """Most learners scale their actions to the bounds, and an env's are not those that a log showed."""
        logged = self.logged_actions
        has_own_units = "actions.span" in self.arrays or get(self.config, "policy.action_values")
        if isinstance(logged, spaces.Box) and not has_own_units and logged != policy.task.action_space:
            raise ConfigError(f"The weights give actions in {logged}, not {policy.task.action_space}. {remedy}")


def _meaning(config: Mapping[str, Any]) -> dict[str, Any]:
    flat = flatten(config, is_leaf=lambda key: key.endswith("_kwargs"))
    if flat.get("env.type") == NO_SIMULATOR:  # a log is in the env's own units
        flat["env.rescale_actions"] = False
    if isinstance(flat.get(_ENCODER), str):  # it may have moved to another module
        flat[_ENCODER] = flat[_ENCODER].rpartition(":")[2]
    return {key: value for key, value in flat.items() if key.startswith(_MEANING) and key != _HARMLESS}


def locate(run: str | Path) -> tuple[Path, Path]:
    """The run folder and the checkpoint that a path to either one means."""
    path = Path(run).expanduser().absolute()
    if path.suffix != ".pt" or path.is_dir():
        return Path(run), RunFolder(path).best
    return path.parents[1] if path.parent.name == "ckpt" else path.parent, path


def read_weights(run: str | Path) -> StoredWeights:
    folder, path = locate(run)
    if not path.exists():
        raise ConfigError(f"{path} does not exist. The run may have stopped before its first save.")
    checkpoint = RunFolder(folder).read_checkpoint(path)
    config = text.parse(checkpoint["config"], str(path))
    return StoredWeights(checkpoint["weights"], config, checkpoint.get("task"), checkpoint.get("ranges", {}))


def result_for(run: str | Path) -> dict[str, Any]:
    """The run's result, if it has one that speaks of these weights. Otherwise empty."""
    folder, path = locate(run)
    return (RunFolder(folder).read_result() or {}) if path == RunFolder(folder).best else {}
