"""What a resumed run takes from its folder, and the checks that it is still the same run."""

import copy
from collections.abc import Iterable
from typing import Any

from ding_ext.core.errors import ConfigError, RunError
from ding_ext.core.randomness import derive_seed
from ding_ext.core.settings import Fact, keys_with
from ding_ext.evaluation.evaluator import Evaluator
from ding_ext.plan.request import Overrides
from ding_ext.plan.source import Plan
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.trust import open_config
from ding_ext.settings import text
from ding_ext.settings.loading import Config
from ding_ext.settings.overrides import assign, differences, flatten
from ding_ext.settings.run import RACE, check_budget, check_resumable
from ding_ext.sources import open_source, resolve, resolve_run
from ding_ext.training.run import Checkpoint, Run

History = dict[str, Any]  # last.pt. It is empty for a run that died before its first save, which starts again
States = dict[str, Checkpoint]  # of each run that is not out, by its name, with its `best`


def reopen(
    folder: RunFolder, config: Config | None, overrides: Overrides, trust: bool
) -> tuple[list[Plan], History, States]:
    status = (folder.read_result() or {}).get("status")  # refuses a newer format
    field: dict[str, Any] = folder.read_config().get(RACE, {})
    if config is not None:
        plans = open_source(config, overrides, folder).plans
    elif not field:
        plans = [resolve_run(folder, overrides, trust)]
    elif (opened := open_config(folder, trust))[1]:
        plans = [resolve(each, overrides, folder).named(name) for name, each in opened[0][RACE].items()]
    else:
        raise ConfigError(f"{folder.config} holds an unfinished race, and is not signed by you. Add --trust.")
    if plans[0].policy_class is None:
        raise ConfigError(
            "A DI-engine policy cannot --resume, as its pipeline saves neither replay nor generators. "
            "Use batched_dqn, batched_ppo, batched_sac or batched_td3, which can."
        )
    if not folder.last.exists():
        for plan in (plans := _picked(plans, field or [plans[0].name])):
            _check_same(field[plan.name] if field else folder.read_config(), plan, folder)
        if folder.best.exists() or status not in (None, "failed"):
            remedy = f" A new run can start from its weights: init_from={folder.best}" if folder.best.exists() else ""
            raise RunError(f"{folder.last} is missing, so this run cannot go on. Nothing was changed.{remedy}")
        return plans, {}, {}

    last = folder.read_checkpoint(folder.last)
    race = last.get(RACE, {"leader": plans[0].name, "others": {}})
    last["best"] = race["best"] if field and "best" in race else _read_best(folder)
    states = {race["leader"]: last} | race["others"]
    if len(states) > 1 and not field:
        raise ConfigError(f"{folder.config} has lost the `{RACE}` section that its unfinished race needs.")
    for plan in (plans := _picked(plans, [name for name in field or states if name in states])):
        saved = text.parse(states[plan.name]["config"], "last.pt")
        _check_same(saved, plan, folder)
        check_budget(saved, plan.config, last["env_steps"])
    return plans, last, states


def rescore_best(run: Run, evaluator: Evaluator) -> None:
    """Measures the best weights again if evaluations have changed, so that later ones compete with a like score."""
    if (best := run.best) is None:
        return
    changes = differences(text.parse(best["config"], "best.pt"), run.config)
    scores = [name for name in best if name.startswith("eval_") and name != "eval_seconds"]
    if scores and changes.keys() & keys_with(Fact.CHANGES_SCORES):
        for name in scores:
            del best[name]
        best |= evaluator.measure(run.with_weights(best["weights"]), derive_seed(run.settings.seed, "evaluation"))
        best["config"] = text.dump(run.config)


def with_defaults(saved: dict[str, Any], config: dict[str, Any], folder: RunFolder) -> dict[str, Any]:
    """A stored config, with the default of each setting that is newer. It runs no code that `config` does not name."""
    old, new = flatten(saved), flatten(config)
    changed = {key for key in old if old[key] != new.get(key)}
    if new.keys() <= old.keys() or changed - keys_with(Fact.RESUMABLE):
        return saved
    saved = copy.deepcopy(saved)
    for key in changed:
        assign(saved, key, new.get(key))
    completed = resolve(saved, {"policy.cuda": False}, folder).config
    for key in changed | ({"policy.cuda"} & old.keys()):
        assign(completed, key, old[key])
    return completed


def _picked(plans: list[Plan], names: Iterable[str]) -> list[Plan]:
    """The first plan stands in for a name that none has: a stored config gives neither its name nor its clone."""
    return [next((plan for plan in plans if plan.name == name), plans[0].named(name)) for name in names]


def _check_same(saved: dict[str, Any], plan: Plan, folder: RunFolder) -> None:
    check_resumable(with_defaults(saved, plan.config, folder), plan.config)


def _read_best(folder: RunFolder) -> Checkpoint | None:
    try:
        return folder.read_checkpoint(folder.best) if folder.best.exists() else None
    except RunError as error:
        raise RunError(f"{error} Delete it to go on from last.pt.") from error
