"""What a resumed run takes from its folder, and the checks that it is still the same run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ding_ext.core.errors import ConfigError, RunError
from ding_ext.core.randomness import derive_seed
from ding_ext.core.settings import Fact, keys_with
from ding_ext.policies import Policy
from ding_ext.resolve import Experiment, resolve
from ding_ext.runs.checkpoints import load_checkpoint
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.weights import config_of
from ding_ext.settings import text
from ding_ext.settings.loading import read_tree
from ding_ext.settings.overrides import differences
from ding_ext.settings.run import check_budget, check_resumable
from ding_ext.training.evaluation import Evaluator


def read_progress(folder: RunFolder, experiment: Experiment) -> tuple[dict[str, Any] | None, dict[str, Any]]:
    """The trainer's snapshot and the supervisor's history. A run that died before its first save starts again."""
    if experiment.uses_di_engine:
        raise ConfigError(
            "A DI-engine policy cannot --resume, as its pipeline saves neither replay nor generators. "
            "Use batched_dqn, batched_ppo, batched_sac or batched_td3, which can."
        )
    status = (folder.read_result() or {}).get("status")  # refuses a newer format
    if not folder.last.exists():
        _check_same_run(read_tree(folder.config), experiment)
        if folder.best.exists() or status not in (None, "failed"):
            remedy = f" A new run can start from its weights: init_from={folder.best}" if folder.best.exists() else ""
            raise RunError(f"{folder.last} is missing, so this run cannot go on. Nothing was changed.{remedy}")
        return None, {}
    last = load_checkpoint(folder.last)
    _check_same_run(config_of(last, folder), experiment)
    check_budget(experiment.config, last["env_steps"])
    try:
        best = load_checkpoint(folder.best) if folder.best.exists() else None
    except RunError as error:
        raise RunError(f"{error} Delete it to go on from last.pt.") from error
    if best is not None:
        best["config"] = text.dump(config_of(best, folder))
    return last.pop("trainer"), last | {"best": best}


def restore_weights(policy: Policy, weights: Mapping[str, np.ndarray]) -> None:
    """For a user's policy whose `saved` does not name its weights. The others have them back already."""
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
