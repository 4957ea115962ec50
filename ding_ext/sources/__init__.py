"""What a run learns from: an env, a control log or a click log."""

from pathlib import Path

from ding_ext.core.errors import ConfigError
from ding_ext.core.imports import import_object
from ding_ext.plan.request import Overrides, has_hindsight, read_request
from ding_ext.plan.source import Plan, Source
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.trust import open_config
from ding_ext.settings.loading import Config
from ding_ext.sources.env import EnvSource
from ding_ext.sources.kinds import kind_of
from ding_ext.sources.pipeline import PipelineSource, with_our_hindsight


def open_source(
    config: Config, overrides: Overrides = None, folder: RunFolder | None = None, trusted: bool = True
) -> Source:
    """`folder` is that of the stored run whose config this is. One that is not `trusted` finds no modules."""
    request = read_request(config, overrides, folder, trusted)
    if request.data is None:
        request = with_our_hindsight(request) if has_hindsight(request.tree) else request
        return PipelineSource(request) if request.is_for_di_engine else EnvSource(request)
    if request.given("demonstrations") and "path" not in request.data:
        raise ConfigError("Demonstrations take no data.* settings. Rename the columns in the file.")
    if "type" not in request.data:
        return kind_of(request.data)(request)
    kind = import_object(str(request.data["type"]), "data.type")
    if not (isinstance(kind, type) and issubclass(kind, Source)):
        raise ConfigError(f"data.type={request.data['type']} must name a subclass of ding_ext.plan.source.Source.")
    return kind(request)


def resolve(config: Config, overrides: Overrides = None, folder: RunFolder | None = None, trusted: bool = True) -> Plan:
    """The likeliest plan, which for a config that leaves nothing open is the only one."""
    return open_source(config, overrides, folder, trusted).plans[0]


def resolve_run(folder: RunFolder, overrides: Overrides, trust: bool) -> Plan:
    """Only with `trust` are modules looked for in the run's own folder."""
    tree, trusted = open_config(folder, trust)
    return resolve(Path(folder.config) if trust else tree, overrides, folder, trusted)
