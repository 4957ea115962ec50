"""A search: trials chosen by Optuna, then the best of them and the starting config again on fresh seeds."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from pathlib import Path

from ding_ext.core.errors import ConfigError, RunError
from ding_ext.core.imports import import_extra
from ding_ext.plan.source import Plan
from ding_ext.runs.outputs import check_replaceable, output
from ding_ext.settings import text
from ding_ext.settings.loading import read_tree
from ding_ext.settings.overrides import differences, flatten, get
from ding_ext.studies.contrast import defines_problem
from ding_ext.studies.plan import Job, check_variant
from ding_ext.studies.reading import read_runs
from ding_ext.studies.record import FINAL, Record
from ding_ext.studies.space import Range, parse_range
from ding_ext.studies.statistics import iqm_interval
from ding_ext.studies.summary import summarise
from ding_ext.studies.sweep import finish, is_missing
from ding_ext.studies.trials import Trials, offset_seed, score_order
from ding_ext.studies.variants import Variant, find_variants
from ding_ext.studies.workers import open_workers

MAX_TRIALS = 1000  # trial i takes the seed `seed + i`, and the fresh seeds follow from `seed + MAX_TRIALS`

_SHARED = "seed", "exp_name", "env.stop_value", "env.stop_margin", "env.judged_by"


@dataclasses.dataclass(frozen=True)
class Effort:
    trials: int
    finalists: int  # trials that are run again
    repeats: int  # fresh seeds for each of them
    stop_early: bool = True

    def __post_init__(self) -> None:
        for flag, count in ("--trials", self.trials), ("--finalists", self.finalists), ("--repeats", self.repeats):
            if not 1 <= count <= MAX_TRIALS:
                raise ConfigError(f"{flag} {count}: should be from 1 to {MAX_TRIALS:,}.")


def search(
    start: Plan,
    ranges: Mapping[str, str],
    root: Path,
    effort: Effort,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = False,
    overwrite: bool = False,
) -> Record:
    """Writes best.yaml into `root`. Goes on with the search that is there, if any."""
    import_extra("optuna", "search")
    root, space = root.expanduser().absolute(), _checked_space(start, ranges)
    _open_record(root, start, ranges)  # refuses a folder before the lock is written into it
    check_replaceable(best := root / "best.yaml", overwrite)
    with open_workers(root, workers, start.config, ray) as pool:
        trials = Trials(start, space, root, _open_record(root, start, ranges), effort.stop_early)
        trials.run(effort.trials, pool, progress)
        jobs = _final_jobs(start, trials, effort)
        finish([job for job in jobs if is_missing(job, root)], len(jobs), root, pool, progress)
        runs = max(find_variants(read_runs(root / FINAL)), key=_merit_on_fresh_seeds).runs
        winner = runs[0]
        if all(run.failed for run in runs):
            raise RunError(f"Every config failed on fresh seeds. {winner.name}: {winner.result.get('error')}")
        record = trials.record.model_copy(update={"best": winner.config["exp_name"]})
        config = read_tree(root / FINAL / winner.name / "config.yaml")
        with output(best, overwrite) as file:
            file.write(text.dump(config | {key: start.config[key] for key in ("exp_name", "seed")}).encode())
        record.write(root)
    return record


def declared_ranges(start: Plan) -> dict[str, str]:
    """Those that the learner declares beside its settings, by dotted key."""
    ranges = start.policy_class.settings_class.search_ranges() if start.policy_class else {}
    return {f"policy.{key}": text for key, text in ranges.items()}


def _checked_space(start: Plan, ranges: Mapping[str, str]) -> dict[str, Range]:
    """Tries each choice and both ends of each interval, so that a mistake shows before anything runs."""
    if not ranges:
        raise ConfigError(f"policy.type={start.config['policy']['type']} declares no ranges. Give them with --space.")
    space = {key: parse_range(key, typed, get(start.config, key)) for key, typed in ranges.items()}
    for key, span in space.items():
        for value in span.examples:
            for changed in flatten({key: value}):
                if defines_problem(changed) or changed in _SHARED:
                    raise ConfigError(f"--space {changed}: trials must share the problem and its threshold.")
            check_variant(start.config, {}, {key: value})
    return space


def _open_record(root: Path, start: Plan, ranges: Mapping[str, str]) -> Record:
    record = Record.read(root)
    if record is None:
        if root.is_dir() and any(not entry.name.startswith(".") for entry in root.iterdir()):
            raise ConfigError(f"{root} is not empty, and holds no search. Choose another folder.")
        return Record(space=dict(ranges), start=start.config)
    changes = differences(record.start, start.config) | differences(record.space, ranges)
    for key, (old, new) in changes.items():
        raise ConfigError(f"The search in {root} has {key}={old!r}, and this one {new!r}. Choose another folder.")
    return record


def _final_jobs(start: Plan, trials: Trials, effort: Effort) -> list[Job]:
    """The starting config and the best trials that differ from it and from each other, all on the same seeds."""
    ranked = [trials.record.trials[number] for number in trials.ranking()]
    if not ranked[0].complete:
        raise RunError(f"Every trial failed. The first: {trials.record.trials[0].error}")
    if all(trial.score is None and trial.step_reward is None for trial in ranked):
        raise RunError("The trials cannot be ranked: none has a return or a reward per step.")
    finalists = {"start": start}
    for trial in ranked:
        if len(finalists) > effort.finalists or not trial.complete:
            break
        plan = check_variant(start.config, {}, trial.settings)
        if all(plan.config != other.config for other in finalists.values()):
            # By the first trial of these settings, so that an extended search finds the runs that it has.
            first = [other.settings for other in trials.record.trials].index(trial.settings)
            finalists[f"trial_{first}"] = plan
    seeds = [offset_seed(start, MAX_TRIALS + index) for index in range(effort.repeats)]
    return [
        Job(
            f"{FINAL}/{name}/seed_{seed}", each.config | {"exp_name": name, "seed": seed}, each.policy_class is not None
        )
        for name, each in finalists.items()
        for seed in seeds
    ]


def _merit_on_fresh_seeds(variant: Variant) -> tuple[float, ...]:
    """Fewest failures, then most often solved, then the highest score when unsolved, then soonest solved."""
    row = summarise(variant, [])
    unsolved = [run for run in variant.runs if not run.solved]
    score, step_reward = _iqm(run.judged_score for run in unsolved), _iqm(run.step_reward for run in unsolved)
    soonest = -(row.steps_to_solve or math.inf)
    return -row.failed / row.runs, row.solved_share or 0, *score_order(score, step_reward), soonest


def _iqm(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return iqm_interval(known).mean if known else None
