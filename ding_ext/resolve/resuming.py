"""What a resumed run takes from its folder, and the checks that it is still the same run."""

from typing import Any

import numpy as np

from ding_ext.core.errors import ConfigError, RunError
from ding_ext.core.randomness import derive_seed
from ding_ext.core.settings import Fact, keys_with
from ding_ext.resolve import Experiment, resolve
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.migrate import upgrade_snapshot
from ding_ext.settings import text
from ding_ext.settings.overrides import differences
from ding_ext.settings.run import check_budget, check_resumable
from ding_ext.training.evaluation import Evaluator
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
        _check_same_run(folder.read_config(), experiment)
        if folder.best.exists() or status not in (None, "failed"):
            remedy = f" A new run can start from its weights: init_from={folder.best}" if folder.best.exists() else ""
            raise RunError(f"{folder.last} is missing, so this run cannot go on. Nothing was changed.{remedy}")
        return {}
    last = folder.read_checkpoint(folder.last)
    _check_same_run(text.parse(last["config"], "last.pt"), experiment)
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
    if best["eval_return_mean"] is not None and any(
        changes.get(key, [None])[0] for key in keys_with(Fact.CHANGES_SCORES)
    ):
        policy = experiment.make_policy()
        policy.set_weights(best["weights"])
        best |= evaluator.measure(policy, derive_seed(experiment.settings.seed, "rescoring", best["env_steps"]))
        best["config"] = text.dump(experiment.config)


def _check_same_run(saved: dict[str, Any], experiment: Experiment) -> None:
    if saved != experiment.config:  # resolved, since a setting that is newer than the run has its default
        here = {"policy.cuda": False, "module_path": experiment.config["module_path"]}
        check_resumable(resolve(saved, here).config, experiment.config)
