"""The ranges of a search as typed, and Optuna's choice of the next point in them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ding_ext.core.errors import ConfigError
from ding_ext.core.imports import import_extra, quiet
from ding_ext.settings import text
from ding_ext.settings.loading import plain

_RANDOM_TRIALS = 8  # before the sampler has enough to learn from
_RESOLUTION = 1e-3  # of an interval: finer digits only lengthen the labels


class Choices(NamedTuple):
    """Optuna sees indices, since a choice may be a list or a section."""

    examples: list[Any]

    def distribution(self, optuna: Any) -> Any:
        return optuna.distributions.CategoricalDistribution(range(len(self.examples)))

    def to_setting(self, point: int) -> Any:
        return self.examples[point]

    def to_point(self, setting: Any) -> int:
        return self.examples.index(setting)

    def alternatives(self, setting: Any, count: int, rng: np.random.Generator) -> list[Any]:
        return [self.examples[index] for index in rng.permutation(len(self.examples))]

    def at_share(self, share: float) -> Any:
        return self.examples[min(int(share * len(self.examples)), len(self.examples) - 1)]

    def to_share(self, setting: Any) -> float:
        return (self.examples.index(setting) + 0.5) / len(self.examples) if setting in self.examples else 0.5

    def neighbours(self, setting: Any) -> list[Any]:
        return [each for each in self.examples if each != setting]


class Span(NamedTuple):
    low: float
    high: float
    log: bool
    whole: bool

    @property
    def examples(self) -> list[float]:
        return [self.low, self.high]

    def distribution(self, optuna: Any) -> Any:
        kind = optuna.distributions.IntDistribution if self.whole else optuna.distributions.FloatDistribution
        return kind(self.low, self.high, self.log)

    def to_setting(self, point: float) -> float:
        if self.whole:
            return point
        width = point * math.log(self.high / self.low) if self.log else self.high - self.low
        digits = -math.floor(math.log10(width * _RESOLUTION))
        return float(min(max(round(point, digits), self.low), self.high))

    def to_point(self, setting: float) -> float:
        return setting

    def alternatives(self, setting: Any, count: int, rng: np.random.Generator) -> list[Any]:
        """The `count` whole numbers on each side, nearest first. A float's neighbour would be no new trial: any."""
        if self.whole:
            near = range(max(setting - count, int(self.low)), min(setting + count, int(self.high)) + 1)
            return sorted(near, key=lambda value: abs(value - setting))
        shares = rng.random(count + 100)
        return [self.at_share(share) for share in shares.tolist()]

    def at_share(self, share: float) -> float:
        """The value that share of the way from `low` to `high`."""
        point = self.low * (self.high / self.low) ** share if self.log else self.low + (self.high - self.low) * share
        return round(point) if self.whole else self.to_setting(point)

    def to_share(self, setting: Any) -> float:
        if not isinstance(setting, int | float):
            return 0.5
        ends, value = np.array([self.low, self.high], float), min(max(setting, self.low), self.high)
        return float(np.interp(math.log(value), np.log(ends), [0, 1]) if self.log else np.interp(value, ends, [0, 1]))

    def neighbours(self, setting: float) -> list[float]:
        return [each for each in (setting - 1, setting + 1) if self.whole and self.low <= each <= self.high]


Range = Choices | Span


def parse_range(key: str, typed: str, current: Any) -> Range:
    """`A,B,C`, `LOW..HIGH` or `log:LOW..HIGH`. Whole ends give whole numbers, unless the setting is a float now."""
    source, log = f"--space {key}={typed}", typed.strip().startswith("log:")
    if not log and ("," in typed or ".." not in typed):
        return Choices(plain(text.parse(f"[{typed}]", source)))
    ends = [plain(text.parse(end, source)) for end in typed.strip().removeprefix("log:").split("..")]
    if len(ends) != 2 or "..." in typed or not all(type(end) in (int, float) and abs(end) < 1e18 for end in ends):
        raise ConfigError(f"{source}: write a range as 0.8..1.0, log:1e-4..1e-2 or 64,128,256.")
    low, high = ends
    if low >= high or (log and low <= 0):
        raise ConfigError(f"{source}: the low end must be below the high end, and above 0 on a log scale.")
    return Span(low, high, log, whole=type(low) is type(high) is int and not isinstance(current, float))


def propose(
    space: Mapping[str, Range], ranking: Sequence[Mapping[str, Any]], taken: Sequence[Mapping[str, Any]], seed: int
) -> dict[str, Any] | None:
    """Settings that are not `taken`, or None if there are none left. `ranking` has those that ended, best first."""
    wanted = _sample(space, ranking, seed)
    if wanted not in taken:
        return wanted
    # The sampler repeats what did well. Change as little of that as will do, starting with a random key.
    rng = np.random.default_rng(seed)
    keys = rng.permutation(list(space)).tolist()
    options = [[wanted[key], *space[key].alternatives(wanted[key], len(taken), rng)] for key in keys]
    distinct = [[value for index, value in enumerate(values) if value not in values[:index]] for values in options]
    points = (wanted | dict(zip(keys, values, strict=True)) for values in itertools.product(*distinct))
    return next((point for point in points if point not in taken), None)


def _sample(space: Mapping[str, Range], ranking: Sequence[Mapping[str, Any]], seed: int) -> dict[str, Any]:
    """The sampler (TPE) uses no more than the order of the trials."""
    optuna = import_extra("optuna", "search")
    distributions = {key: span.distribution(optuna) for key, span in space.items()}
    with quiet():
        sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed % 2**32)
        study = optuna.create_study(direction="minimize", sampler=sampler)
        for rank, settings in enumerate(ranking):
            points = {key: span.to_point(settings[key]) for key, span in space.items()}
            study.add_trial(optuna.trial.create_trial(params=points, distributions=distributions, value=rank))
        points = study.ask(distributions).params
    return {key: span.to_setting(points[key]) for key, span in space.items()}
