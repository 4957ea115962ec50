"""The base class of all typed settings, and its error messages."""

import dataclasses
import enum
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self, get_args

import pydantic
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator
from pydantic.fields import FieldInfo

from ding_ext.core.errors import ConfigError, suggest

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(gt=0, le=1)]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]


@dataclasses.dataclass(frozen=True)
class Search:
    """Annotates a setting with the values that `ding-ext search` tries by default, written as for `--space`."""

    values: str


class Fact(enum.Flag):
    """Annotates a setting with what the rest of the program must know of it. `keys_with` lists them."""

    RESUMABLE = enum.auto()  # nothing in a checkpoint depends on it, so a resume may change it
    CHANGES_SCORES = enum.auto()  # scores are comparable only under the same value
    SAME_PROBLEM = enum.auto()  # a key of `env` that leaves the problem what it is
    INCIDENTAL = enum.auto()  # runs that differ only in this are repeats of one another
    NAMES_TASK = enum.auto()  # it picks an env's task, and so the units of its returns
    OF_ONE_TASK = enum.auto()  # it is dropped when --env names another task
    FOR_DI_ENGINE = enum.auto()  # it is dropped when one of our learners replaces one of DI-engine's


class Settings(BaseModel):
    """Frozen, typed settings that refuse unknown keys."""

    section: ClassVar[str | None] = None  # what precedes its keys in a config, for `keys_with`
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
            optional = type(None) in get_args(annotation)
            raise ValueError("this setting is not a switch" + (", and None leaves it unset" if optional else ""))
        return value

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Validates `values`, which stand under the dotted key `prefix` in a config."""
        try:
            return cls.model_validate(dict(values))
        except pydantic.ValidationError as error:
            raise ConfigError(cls.explain(error, prefix)) from None

    @classmethod
    def dotted_fields(cls) -> dict[str, FieldInfo]:
        """Every setting by its dotted key, those of nested sections too."""
        fields = {}
        for name, field in cls.model_fields.items():
            fields[name] = field
            for section in _sections(field.annotation):
                fields |= {f"{name}.{key}": inner for key, inner in section.dotted_fields().items()}
        return fields

    @classmethod
    def dotted_keys(cls) -> list[str]:
        return list(cls.dotted_fields())

    @classmethod
    def search_ranges(cls) -> dict[str, str]:
        """The declared ranges, by dotted key."""
        fields = cls.dotted_fields().items()
        return {key: note.values for key, field in fields for note in field.metadata if isinstance(note, Search)}

    @classmethod
    def explain(cls, error: pydantic.ValidationError, prefix: str = "") -> str:
        def dotted(*parts: object) -> str:
            return ".".join(str(part) for part in (prefix, *parts) if part != "")

        # An unknown key first: a misspelt key is the likely cause of a missing one.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        key, value = dotted(*problem["loc"]), problem["input"]
        if problem["type"] == "extra_forbidden":
            return unknown_key(key, [dotted(known) for known in cls.dotted_keys()])
        if problem["type"] == "missing":
            return f"{key} is required."
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "should").rstrip(".")
        if problem["type"] == "model_type":
            inner = [dotted(known) for known in cls.dotted_keys() if dotted(known).startswith(f"{key}.")]
            reason = "should be a section of settings" + (f", such as {inner[0]}" if inner else "")
        if problem["type"] == "tuple_type":
            reason = f"should be a list, such as [{value}]"
        if problem["type"] == "too_long":
            return f"{key} has {len(value):,} entries, and the limit is {problem['ctx']['max_length']:,}."
        return f"{key}: {reason}." if isinstance(value, Mapping) else f"{key}={value!r}: {reason}."


def keys_with(fact: Fact) -> set[str]:
    """The dotted keys of a config that are declared with this fact."""
    return {
        cls.section + key
        for cls in _subclasses()
        if cls.section is not None
        for key, field in cls.dotted_fields().items()
        if any(isinstance(note, Fact) and fact in note for note in field.metadata)
    }


def explain_construction(error: pydantic.ValidationError) -> str:
    """The message for settings that were built by calling their class, which the error gives only by name."""
    return next((cls for cls in _subclasses() if cls.__name__ == error.title), Settings).explain(error, error.title)


def _subclasses() -> list[type[Settings]]:
    classes = [Settings]
    for cls in classes:
        classes += cls.__subclasses__()
    return classes


def unknown_key(key: str, known: list[str]) -> str:
    """The message for a dotted key that does not exist."""
    section, _, name = key.rpartition(".")
    moved = [other for other in known if other.rpartition(".")[2] == name]
    if moved:
        return f"{key} is not a setting. Did you mean {' or '.join(moved)}?"
    siblings = {other.rpartition(".")[2] for other in known if other.rpartition(".")[0] == section}
    hint = suggest(name, siblings) if siblings else suggest(key, known)
    if siblings and section:
        hint = hint.replace("mean ", f"mean {section}.").replace(" or ", f" or {section}.")
    return f"{key} is not a setting. {hint}"


def _sections(annotation: Any) -> list[type[Settings]]:
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        return [annotation]
    return [section for argument in get_args(annotation) for section in _sections(argument)]
