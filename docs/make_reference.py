"""Writes docs/reference.md from the declarations: python -m docs.make_reference. A test fails if it is stale."""

import inspect
import re
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

import ding_ext
from ding_ext.control_logs.settings import ControlDataSettings
from ding_ext.core.settings import Search, Settings
from ding_ext.envs.base import EnvSettings
from ding_ext.envs.factory import our_envs
from ding_ext.exploration.catalog import CATALOG as STRATEGIES
from ding_ext.policies import POLICIES, policy_class
from ding_ext.policies.curiosity import CATALOG as BONUSES
from ding_ext.recommenders.logs.settings import DataSettings
from ding_ext.recommenders.recsim.scenarios import SCENARIOS
from ding_ext.settings.loading import plain
from ding_ext.settings.run import RunSettings

PAGE = Path(__file__).with_name("reference.md")
_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
Row = tuple[str, str, str]


def description(cls: type, name: str) -> str:
    """The comment on the setting's declaration, or on the one that it overrides."""
    for base in cls.__mro__:
        if name in vars(base).get("__annotations__", {}):
            declaration = re.search(
                rf"^    {name}:.*?(?=^    [\w@]|\Z)", inspect.getsource(base), re.MULTILINE | re.DOTALL
            )
            if comment := re.search(r"  # (.*)", declaration[0]):
                return comment[1]
    return ""


def allowed(field: FieldInfo) -> str:
    def notes(annotation: Any) -> Iterator[Any]:
        for part in typing.get_args(annotation) if typing.get_origin(annotation) is not tuple else ():
            yield from getattr(part, "metadata", [part])
            yield from notes(part)

    if typing.get_origin(field.annotation) is typing.Literal:
        return ", ".join(f"`{value}`" for value in typing.get_args(field.annotation))
    found = [*field.metadata, *notes(field.annotation)]
    bounds = [
        f"{sign} {getattr(note, name):,}" for note in found for name, sign in _BOUNDS.items() if hasattr(note, name)
    ]
    searched = [f"searched: `{note.values}`" for note in found if isinstance(note, Search)]
    return ", ".join(dict.fromkeys(bounds + searched))


def rows(cls: type[Settings], prefix: str) -> Iterator[Row]:
    for name, field in cls.model_fields.items():
        kinds = field.annotation, *typing.get_args(field.annotation)
        sections = [kind for kind in kinds if inspect.isclass(kind) and issubclass(kind, Settings)]
        sections = [
            kind for kind in sections if not {"path", "initial_value"} & set(kind.model_fields) and kind.model_fields
        ]
        if (name != "path" or prefix == "data.") and name != "policy" and (not sections or field.default is None):
            if not (about := description(cls, name)):
                raise ValueError(f"{cls.__name__}.{name} needs a comment that describes it.")
            yield f"`{prefix}{name}`", _default(field), f"{about} ({limits})" if (limits := allowed(field)) else about
        for section in sections:
            yield from rows(section, f"{prefix}{name}.")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = plain(field.default)
    if isinstance(value, dict) and "path" in value:
        value = STRATEGIES.short_name(value["path"])
    elif isinstance(value, dict) and "initial_value" in value:
        value = f"{value.pop('type')}({', '.join(map(str, value.values()))})"
    return f"`{value}`"


def table(title: str, listed: list[Row]) -> str:
    lines = [f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |" for row in listed]
    return "\n".join([f"### {title}", "", "| Key | Default | Meaning (range) |", "|---|---|---|", *lines, ""])


def tables(classes: dict[str, type[Settings]], prefix: str) -> Iterator[str]:
    """A row stands once, under the names of all that have it."""
    owners: dict[Row, list[str]] = {}
    for name, cls in classes.items():
        for row in rows(cls, prefix):
            owners.setdefault(row, []).append(f"`{name}`")
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row, names in owners.items():
        groups.setdefault(tuple(names), []).append(row)
    for names in sorted(groups, key=lambda names: -len(names)):
        yield table("All" if len(names) == len(classes) else ", ".join(names), groups[names])


def functions() -> Iterator[str]:
    for name in ding_ext.__all__:
        value = getattr(ding_ext, name)
        signature = ""
        if inspect.isfunction(value):
            parameters = [each.replace(annotation=each.empty) for each in inspect.signature(value).parameters.values()]
            signature = str(inspect.Signature(parameters))
        yield f"### `ding_ext.{name}{signature}`\n\n{inspect.getdoc(value)}\n"


def page() -> str:
    envs: dict[str, type[EnvSettings]] = {
        name: cls.settings_class for name, cls in sorted(our_envs().items()) if cls.__module__.startswith("ding_ext.")
    }
    parts = ["# Reference\n\nGenerated from the declarations by `python -m docs.make_reference`.\n"]
    parts += ["## Functions\n", *functions(), "## A run\n", table("Any config", list(rows(RunSettings, "")))]
    parts += ["## Envs\n", *tables(envs, "env.")]
    parameters = {name: scenario.parameters_class for name, scenario in SCENARIOS.items()}
    parts += ["## RecSim's parameters\n", *tables(parameters, "env.parameters.")]
    parts += ["## Logs\n", *tables({"control log": ControlDataSettings, "click log": DataSettings}, "data.")]
    parts += ["## Learners\n", *tables({name: policy_class(name).settings_class for name in POLICIES}, "policy.")]
    for title, catalog in ("Strategies", STRATEGIES), ("Curiosity", BONUSES):
        classes = {name: catalog.find(name).parameters_class for name in catalog.names}
        parts += [f"## {title}\n", *tables(classes, f"{catalog.key}.")]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
