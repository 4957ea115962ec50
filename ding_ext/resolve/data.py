"""What both kinds of log share in a config: the `data` section, and a run that has no simulator."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from ding_ext.control_logs.settings import ControlDataSettings
from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.envs.players import Survey
from ding_ext.recommenders.logs.settings import DataSettings
from ding_ext.resolve.experiment import Experiment
from ding_ext.settings.overrides import assign, flatten, get, keep_only
from ding_ext.tables import TableSettings, require_extra
from ding_ext.tables.names import fold, matches

Tree = dict[str, Any]
Build = Callable[..., Experiment]  # from a tree and its changes that have no `data`, and any stand-in for the envs
_NEED_EPISODES: Tree = {"baseline": "random", "env.stop_value": None, "env.track": [], "env.limits": {}}


@dataclasses.dataclass(frozen=True)
class NoSimulator:
    """Stands where an EnvFactory does. It has the log's spaces, and refuses to play."""

    cfg: Tree
    survey: Survey
    is_vectorised, subprocess, overlap = True, False, False

    def task(self, num_envs: int) -> Task:
        return self.survey.task._replace(num_envs=num_envs)

    def batch(self, *_: Any, **__: Any) -> NoReturn:
        raise ConfigError("This run learned from a log, and has no simulator. Name one, as in env=NAME.")

    players = batch


def has_data(tree: Tree, changes: Tree) -> bool:
    return "data" in tree or any(map(_is_data, changes))


def given(key: str, tree: Tree, changes: Tree) -> Any:
    return changes.get(key, get(tree, key))


def take_settings(tree: Tree, changes: Tree) -> DataSettings | ControlDataSettings:
    """Takes `data` out of both. It may be just a path."""
    section = tree.pop("data", {})
    own = {"data": section if isinstance(section, dict) else {"path": section}}
    for key in list(filter(_is_data, changes)):
        assign(own, "data.path" if key == "data" else key, changes.pop(key))
    if given("demonstrations", tree, changes) and "path" not in own["data"]:
        raise ConfigError("Demonstrations take no data.* settings. Rename the columns in the file.")
    for key in "env_manager.overlap", "demonstrations":
        if given(key, tree, changes):
            raise ConfigError(f"{key} needs envs to step, and a run on a log steps none.")
    settings = _kind(own["data"]).parse(own["data"], "data")
    tree.setdefault("exp_name", Path(settings.path).name.partition(".")[0] or "log")
    return settings.model_copy(update={"path": str(Path(settings.path).expanduser().absolute())})


def check_needs_no_episodes(tree: Tree, changes: Tree) -> None:
    for key, unset in _NEED_EPISODES.items():
        if given(key, tree, changes) not in (None, unset) or any(name.startswith(f"{key}.") for name in changes):
            raise ConfigError(f"{key} needs episodes to play, and this run has only a log. Name an env with --env.")


def _kind(section: Tree) -> type[DataSettings] | type[ControlDataSettings]:
    """By a setting that only one kind has, or else by the header."""
    of_slates, of_control = set(DataSettings.dotted_keys()), set(ControlDataSettings.dotted_keys())
    if (keys := flatten(section).keys()) & (of_slates - of_control):
        return DataSettings
    if keys & (of_control - of_slates):
        return ControlDataSettings
    require_extra()
    from ding_ext.control_logs.minari import minari_file
    from ding_ext.tables.files import read_names

    table = TableSettings.parse(keep_only(section, TableSettings.model_fields), "data")
    if minari_file(path := Path(table.path).expanduser().absolute()):
        return ControlDataSettings
    names = set(map(fold, read_names(path, table.encoding)))
    signs = [any(matches(name, (role, f"{role}_*")) for name in names) for role in ("obs", "action", "episode")]
    if all(signs[:2]):
        return ControlDataSettings
    if any(matches(name, ("session", "item", "position", "click", "propensity", "item_*", "user_*")) for name in names):
        return DataSettings
    if any(signs):
        return ControlDataSettings
    raise ConfigError(
        f"Cannot tell what {path} is, from its columns {', '.join(sorted(names)[:20])}. For a control log, name "
        "data.columns.episode, .step, .obs and .action. For a click log, name data.columns.item and .click."
    )


def _is_data(key: str) -> bool:
    return key.partition(".")[0] == "data"
