"""The figures of each variant, and one figure over all problems."""

import dataclasses
import math
import re
from collections.abc import Sequence

import numpy as np

from ding_ext.studies.reading import RETURN, Run
from ding_ext.studies.statistics import Estimate, chance_to_beat, estimate, interquartile_mean, median_to_solve
from ding_ext.studies.variants import Variant


@dataclasses.dataclass(frozen=True)
class Summary:
    """One line of summary.csv."""

    variant: str
    runs: int
    solved: int | None  # None without a stop_value
    failed: int  # or unfinished: runs without a score
    solved_share: float | None
    iqm: float | None
    iqm_low: float | None
    iqm_high: float | None
    steps_to_solve: float | None
    seconds_to_solve: float | None
    beats_best_other: float | None
    problem: str
    label: str


def ranked(variants: Sequence[Variant]) -> dict[str, list[Variant]]:
    """By problem, best first."""

    def order(variant: Variant) -> tuple[str, float]:
        scores = [run.score for run in variant.runs if run.score is not None]
        problem = re.sub(r"\d+", lambda digits: digits[0].zfill(12), variant.problem)  # 8 bits before 12
        return problem, -float(interquartile_mean(np.array(scores))) if scores else math.inf

    problems: dict[str, list[Variant]] = {}
    for variant in sorted(variants, key=order):
        problems.setdefault(variant.problem, []).append(variant)
    return problems


def final_estimate(variant: Variant, figure: str) -> Estimate | None:
    values = [value for run in variant.runs if (value := run.final(figure)) is not None]
    return estimate(values) if values else None


def summarise(variant: Variant, ranking: Sequence[Variant]) -> Summary:
    """A run without a score stays out of the mean, is unsolved, and loses every comparison."""
    runs, rival = variant.runs, next((other for other in ranking if other is not variant), None)
    iqm, low, high = final_estimate(variant, RETURN) or (None, None, None)
    solved = sum(run.solved for run in runs)
    has_threshold = solved > 0 or runs[0].config.get("env.stop_value") not in (None, math.inf)
    return Summary(
        variant=variant.name,
        runs=len(runs),
        solved=solved if has_threshold else None,
        failed=sum(run.score is None for run in runs),
        solved_share=solved / len(runs) if has_threshold else None,
        iqm=iqm,
        iqm_low=low,
        iqm_high=high,
        steps_to_solve=median_to_solve([run.result["env_steps"] if run.solved else None for run in runs]),
        seconds_to_solve=median_to_solve([run.result["train_seconds"] if run.solved else None for run in runs]),
        beats_best_other=chance_to_beat(_scores(runs), _scores(rival.runs)) if rival else None,
        problem=variant.problem,
        label=variant.label,
    )


def aggregate(problems: Sequence[Sequence[Variant]]) -> dict[str, Estimate]:
    """Best first, for each label that every problem has: the mean over problems of its normalised return.

    0 is the lowest return that any run on the problem ever showed, and 1 the highest. A run with no score gets 0.
    """
    normalised = []
    for variants in problems:
        runs = [run for variant in variants for run in variant.runs]
        seen = [row[RETURN] for run in runs for row in (*run.metrics, run.result) if row.get(RETURN) is not None]
        if seen:
            low, span = min(seen), (max(seen) - min(seen)) or 1
            normalised.append({each.label: (np.array(_scores(each.runs, low)) - low) / span for each in variants})
    if len(normalised) < 2:
        return {}
    everywhere = [label for label in normalised[0] if all(label in scores for scores in normalised)]
    estimates = {label: estimate(*(scores[label].tolist() for scores in normalised)) for label in everywhere}
    return dict(sorted(estimates.items(), key=lambda item: -item[1].value))


def _scores(runs: Sequence[Run], missing: float = -math.inf) -> list[float]:
    return [missing if run.score is None else run.score for run in runs]
