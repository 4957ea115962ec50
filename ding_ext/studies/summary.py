"""The metrics of each variant, and one score over all problems."""

import dataclasses
import math
import re
from collections.abc import Sequence

from ding_ext.core.statistics import Interval
from ding_ext.studies.reading import RETURN, logged
from ding_ext.studies.statistics import chance_to_beat, iqm_interval, median_to_solve
from ding_ext.studies.variants import Variant


@dataclasses.dataclass(frozen=True)
class Summary:
    """One line of summary.csv."""

    variant: str
    runs: int
    solved: int | None  # None without a stop_value
    failed: int  # or unfinished, or unreadable
    solved_share: float | None
    iqm: float | None
    iqm_low: float | None
    iqm_high: float | None
    steps_to_solve: float | None
    seconds_to_solve: float | None
    beats_best_other: float | None
    problem: str
    label: str
    no_return: int  # runs that are complete and have none
    estimated: bool


def ranked(variants: Sequence[Variant]) -> dict[str, list[Variant]]:
    """By problem, best first."""

    def order(variant: Variant) -> tuple[str, float]:
        score = final_interval(variant, RETURN)
        problem = re.sub(r"\d+", lambda digits: digits[0].zfill(12), variant.problem)  # 8 bits before 12
        return problem, -score.mean if score else math.inf

    problems: dict[str, list[Variant]] = {}
    for variant in sorted(variants, key=order):
        problems.setdefault(variant.problem, []).append(variant)
    return problems


def final_interval(variant: Variant, metric: str) -> Interval | None:
    values = variant.by_seed(lambda run: run.final(metric))
    return iqm_interval(values) if values else None


def summarise(variant: Variant, ranking: Sequence[Variant]) -> Summary:
    """A failed run stays out of the mean, is unsolved, and loses every comparison."""
    runs, rival = variant.runs, next((other for other in ranking if other is not variant), None)
    iqm, low, high = final_interval(variant, RETURN) or (None, None, None)
    solved = sum(run.solved for run in runs)
    has_threshold = solved > 0 or runs[0].config.get("env.stop_value") not in (None, math.inf)
    return Summary(
        variant=variant.name,
        runs=len(runs),
        solved=solved if has_threshold else None,
        failed=sum(run.failed for run in runs),
        solved_share=solved / len(runs) if has_threshold else None,
        iqm=iqm,
        iqm_low=low,
        iqm_high=high,
        steps_to_solve=median_to_solve([run.result["env_steps"] if run.solved else None for run in runs]),
        seconds_to_solve=median_to_solve([run.result["train_seconds"] if run.solved else None for run in runs]),
        beats_best_other=chance_to_beat(_scores(variant), _scores(rival)) if rival else None,
        problem=variant.problem,
        label=variant.label,
        no_return=sum(run.complete and run.score is None for run in runs),
        estimated=variant.estimated,
    )


def aggregate(problems: Sequence[Sequence[Variant]]) -> dict[str, Interval]:
    """Best first, for each label that every measured problem has: the mean over problems of its normalised return.

    0 is the lowest return that any run on the problem ever showed, and 1 the highest. A failed run gets 0.
    """
    normalised = []
    for variants in problems:
        rows = [row for variant in variants for run in variant.runs for row in (*run.metrics, run.result)]
        if (seen := logged(rows, RETURN)) and not variants[0].estimated:
            low, span = min(seen), (max(seen) - min(seen)) or 1
            normalised.append({each.label: [(score - low) / span for score in _scores(each, low)] for each in variants})
    if len(normalised) < 2:
        return {}
    everywhere = [label for label in normalised[0] if all(scores.get(label) for scores in normalised)]
    intervals = {label: iqm_interval(*(scores[label] for scores in normalised)) for label in everywhere}
    return dict(sorted(intervals.items(), key=lambda item: -item[1].mean))


def _scores(variant: Variant, failed: float = -math.inf) -> list[float]:
    return variant.by_seed(lambda run: run.score, failed)
