"""Values that change with the count of env steps. A schedule is frozen, so strategies can share one."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny

from ding_ext.core.errors import suggest
from ding_ext.core.settings import NonNegative, Settings

Steps = Annotated[int, Field(ge=0)]


class BaseSchedule(Settings):
    def __init__(self, *values: Any, **named: Any) -> None:
        """Takes the fields by position too: `LinearSchedule(1.0, 0.1, 10_000)`."""
        names = [name for name in type(self).model_fields if name != "type"][: len(values)]
        super().__init__(**dict(zip(names, values, strict=True)), **named)

    def value(self, step: int) -> float:
        raise NotImplementedError

    def extremes(self) -> list[float]:
        """Values between which the whole schedule lies."""
        return [self.value(0), self.value(2**62)]


def as_schedule(value: Any) -> BaseSchedule:
    """Reads a schedule, a bare number, or a dict whose `type` is linear unless it says otherwise."""
    if isinstance(value, BaseSchedule):
        return value
    if not isinstance(value, Mapping):
        return ConstantSchedule(initial_value=value)
    kind = str(value.get("type", "linear"))
    if kind not in _KINDS:
        raise ValueError(f"there is no schedule of type {kind!r}. {suggest(kind, _KINDS)}")
    return _KINDS[kind].parse(value)


def retyped(schedule: Any, kind: Any) -> dict[str, Any]:
    """The settings of a schedule, as a config holds it, that one of type `kind` has too."""
    fields = _KINDS[kind].model_fields if str(kind) in _KINDS else {}
    settings = schedule if isinstance(schedule, Mapping) else {"initial_value": schedule}
    return {name: value for name, value in settings.items() if name in fields and value is not None}


def _at_most_one(schedule: BaseSchedule) -> BaseSchedule:
    if max(schedule.extremes()) > 1:
        raise ValueError("a probability should be at most 1")
    return schedule


Schedule = Annotated[SerializeAsAny[BaseSchedule], BeforeValidator(as_schedule)]
ProbabilitySchedule = Annotated[Schedule, AfterValidator(_at_most_one)]


class ConstantSchedule(BaseSchedule):
    type: Literal["constant"] = "constant"
    initial_value: NonNegative

    def value(self, step: int) -> float:
        return self.initial_value


class LinearSchedule(BaseSchedule):
    type: Literal["linear"] = "linear"
    initial_value: NonNegative
    final_value: NonNegative
    decay_steps: Steps

    def value(self, step: int) -> float:
        if step >= self.decay_steps:
            return self.final_value
        return self.initial_value + (self.final_value - self.initial_value) * step / self.decay_steps


class ExponentialSchedule(BaseSchedule):
    """Is multiplied by `decay_coefficient` at each step, until it reaches `final_value`."""

    type: Literal["exponential"] = "exponential"
    initial_value: Annotated[float, Field(gt=0)]
    final_value: NonNegative
    decay_coefficient: Annotated[float, Field(gt=0)]

    def model_post_init(self, context: Any) -> None:
        if (self.final_value - self.initial_value) * (self.decay_coefficient - 1) < 0:
            raise ValueError(f"decay_coefficient={self.decay_coefficient} leads away from final_value")

    def value(self, step: int) -> float:
        factor = math.exp(min(step * math.log(self.decay_coefficient), 700))
        low, high = sorted((self.initial_value, self.final_value))
        return min(max(self.initial_value * factor, low), high)


class PieceWiseSchedule(BaseSchedule):
    """Pairs of a schedule and its length in steps. Each starts from its own step 0, and the last runs on."""

    type: Literal["piecewise"] = "piecewise"
    schedules: Annotated[tuple[tuple[Schedule, Steps], ...], Field(min_length=1)]

    def value(self, step: int) -> float:
        for schedule, length in self.schedules[:-1]:
            if step < length:
                return schedule.value(step)
            step -= length
        return self.schedules[-1][0].value(step)

    def extremes(self) -> list[float]:
        return [value for schedule, _ in self.schedules for value in schedule.extremes()]


_KINDS: dict[str, type[BaseSchedule]] = {
    "constant": ConstantSchedule,
    "linear": LinearSchedule,
    "exponential": ExponentialSchedule,
    "piecewise": PieceWiseSchedule,
}
