"""Telling which kind of log a `data` section names."""

from pathlib import Path

from ding_ext.core.errors import ConfigError
from ding_ext.plan.request import Tree
from ding_ext.settings.overrides import flatten, keep_only
from ding_ext.sources.click_log import ClickLogSource
from ding_ext.sources.control_log import ControlLogSource
from ding_ext.sources.log import LogSource
from ding_ext.tables import TableSettings, require_extra
from ding_ext.tables.names import fold, matches


def kind_of(section: Tree) -> type[LogSource]:
    """By a setting that only one kind has, or else by the header."""
    of_clicks, of_control = (set(kind.settings_class.dotted_keys()) for kind in (ClickLogSource, ControlLogSource))
    if (keys := flatten(section).keys()) & (of_clicks - of_control):
        return ClickLogSource
    if keys & (of_control - of_clicks):
        return ControlLogSource
    require_extra()
    from ding_ext.control_logs.minari import minari_file
    from ding_ext.tables.files import read_names

    table = TableSettings.parse(keep_only(section, TableSettings.model_fields), "data")
    if minari_file(path := Path(table.path).expanduser().absolute()):
        return ControlLogSource
    names = set(map(fold, read_names(path, table.encoding)))
    signs = [any(matches(name, (role, f"{role}_*")) for name in names) for role in ("obs", "action", "episode")]
    if all(signs[:2]):
        return ControlLogSource
    if any(matches(name, ("session", "item", "position", "click", "propensity", "item_*", "user_*")) for name in names):
        return ClickLogSource
    if any(signs):
        return ControlLogSource
    raise ConfigError(
        f"Cannot tell what {path} is, from its columns {', '.join(sorted(names)[:20])}. For a control log, name "
        "data.columns.episode, .step, .obs and .action. For a click log, name data.columns.item and .click."
    )
