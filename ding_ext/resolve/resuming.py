"""What a resumed run takes from its folder, and the checks that it is still the same run."""

import copy
from typing import Any

import numpy as np

from ding_ext.core.errors import ConfigError, RunError
from ding_ext.core.randomness import derive_seed
from ding_ext.core.settings import Fact, keys_with
from ding_ext.evaluation.evaluator import Evaluator
from ding_ext.resolve import Experiment, resolve
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.migrate import upgrade_snapshot
from ding_ext.settings import text
from ding_ext.settings.overrides import assign, differences, flatten
from ding_ext.settings.run import check_budget, check_resumable
from ding_ext.training.loop import Trainer


def read_progress(folder: RunFolder, experiment: Experiment) -> dict[str, Any]:
    """last.pt, with best.pt under `best`. Empty for a run that died before its first save, which starts again."""
    if experiment.uses_di_engine:
        raise ConfigError(
            "A DI-engine policy cannot --resume, as its pipeline saves neither replay nor generators. "
            "Use batched_dqn, batched_ppo, batched_sac or batched_td3, which can."
        )
    status = (folder.read_result() or {}).get("status")  # refuses a newer format
    if not folder.last.exists():
        check_resumable(with_defaults(folder.read_config(), experiment.config, folder), experiment.config)
        if folder.best.exists() or status not in (None, "failed"):
            remedy = f" A new run can start from its weights: init_from={folder.best}" if folder.best.exists() else ""
            raise RunError(f"{folder.last} is missing, so this run cannot go on. Nothing was changed.{remedy}")
        return {}
    last = folder.read_checkpoint(folder.last)
    check_resumable(with_defaults(text.parse(last["config"], "last.pt"), experiment.config, folder), experiment.config)
    check_budget(experiment.config, last["env_steps"])
    try:
        best = folder.read_checkpoint(folder.best) if folder.best.exists() else None
    except RunError as error:
        raise RunError(f"{error} Delete it to go on from last.pt.") from error
    return last | {"best": best}


def restore_trainer(trainer: Trainer, last: dict[str, Any]) -> None:
    """Takes the snapshot, which is as large as the replay, out of `last`."""
    policy, weights = trainer.policy, last["weights"]
    trainer.start(upgrade_snapshot(last, trainer.snapshot(envs_intact=False) or {}, policy))
    del last["trainer"]
    # A user's policy may not name its weights in `saved`. The others have them back already.
    present = policy.get_weights()
    if not all(np.array_equal(present.get(name, ()), array) for name, array in weights.items()):
        policy.set_weights(weights)


def rescore_best(best: dict[str, Any], experiment: Experiment, evaluator: Evaluator) -> None:
    """Measures the best weights again if evaluations have changed, so that later ones compete with a like score."""
    changes = differences(text.parse(best["config"], "best.pt"), experiment.config)
    scores = [name for name in best if name.startswith("eval_") and name != "eval_seconds"]
    if scores and changes.keys() & keys_with(Fact.CHANGES_SCORES):
        for name in scores:
            del best[name]
        seed = derive_seed(experiment.settings.seed, "evaluation")
        best |= evaluator.measure(experiment.with_weights(best["weights"]), seed)
        best["config"] = text.dump(experiment.config)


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
