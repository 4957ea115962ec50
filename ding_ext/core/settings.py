"""The base class of all typed settings, and its error messages."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, Self, get_args

import pydantic
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator

from ding_ext.core.errors import ConfigError, suggest

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]


@dataclasses.dataclass(frozen=True)
class Search:
    """Annotates a setting with the values that `ding-ext search` tries by default, written as for `--space`."""

    values: str


class Settings(BaseModel):
    """Frozen, typed settings that refuse unknown keys."""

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
    def dotted_keys(cls) -> list[str]:
        """Every key that these settings declare, those of nested sections too."""
        keys = []
        for name, field in cls.model_fields.items():
            keys.append(name)
            for section in _sections(field.annotation):
                keys += [f"{name}.{key}" for key in section.dotted_keys()]
        return keys

    @classmethod
    def search_ranges(cls) -> dict[str, str]:
        """The declared ranges, by dotted key."""
        ranges = {}
        for name, field in cls.model_fields.items():
            for note in field.metadata:
                if isinstance(note, Search):
                    ranges[name] = note.values
            if isinstance(field.default, Settings):
                ranges |= {f"{name}.{key}": values for key, values in field.default.search_ranges().items()}
        return ranges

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


def explain_construction(error: pydantic.ValidationError) -> str:
    """The message for settings that were built by calling their class, which the error gives only by name."""
    classes = [Settings]
    for cls in classes:
        classes += cls.__subclasses__()
    return next((cls for cls in classes if cls.__name__ == error.title), Settings).explain(error, error.title)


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
