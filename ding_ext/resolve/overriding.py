"""Applying overrides, some of which replace a whole component."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ding_ext.envs.base import PIPELINE_KEYS
from ding_ext.envs.factory import declared_keys, env_class
from ding_ext.exploration.catalog import STRATEGIES, strategy_named
from ding_ext.exploration.schedules import retyped
from ding_ext.policies import POLICIES
from ding_ext.settings.loading import plain
from ding_ext.settings.modules import find_modules
from ding_ext.settings.overrides import assign, flatten, get, keep_only
from ding_ext.settings.run import EnvSection, RunSettings, task_names

EXPLORATION = "policy.exploration"
_SCHEDULES = "_schedule", "learning_rate_factor"
_STOCK_ENV_KEYS = (PIPELINE_KEYS - set(EnvSection.model_fields)) | {"flatten_obs", "rescale_actions"}


def apply_overrides(tree: dict[str, Any], overrides: Mapping[str, Any], folders: list[Path]) -> dict[str, bool]:
    """Changes `tree` in place. Returns each overridden key, and whether it was new to the tree."""
    changes = flatten(plain(overrides), is_leaf=lambda key: key.startswith(EXPLORATION) or key.endswith(_SCHEDULES))
    find_modules(tree, changes, folders)
    _replace_env(tree, changes)
    _replace_policy(tree, changes)
    _replace_exploration(tree, changes)
    missing = object()
    overridden = {key: get(tree, key, missing) is missing for key in changes}
    for key in sorted(changes, key=lambda key: (key.count("."), not key.endswith(".type"))):  # a whole before its parts
        if key.startswith(f"{EXPLORATION}."):
            _spell_out_exploration(tree)
        parent, _, name = key.rpartition(".")
        if name == "type" and parent.endswith(_SCHEDULES):
            assign(tree, parent, retyped(get(tree, parent), changes[key]))
        assign(tree, key, changes[key])
    return overridden


def _replaces(key: str, tree: dict[str, Any], changes: dict[str, Any]) -> bool:
    return get(tree, key) is not None and changes.get(key) not in (None, get(tree, key))


def _replace_env(tree: dict[str, Any], changes: dict[str, Any]) -> None:
    # A file that leaves its task to the env's default has no key for it, and any other name is taken as new.
    if task_names(changes).items() - task_names(flatten(tree)).items() and isinstance(tree.get("env"), dict):
        tree["env"].pop("stop_value", None)  # a pass mark is in the old task's units
    if not _replaces("env.type", tree, changes):
        return
    modules = changes.get("env.import_names", get(tree, "env.import_names", ()))
    new = EnvSection.parse({"type": changes["env.type"], "import_names": modules}, "env")
    own = declared_keys(env_class(new.type, new.import_names))
    kept = {*PIPELINE_KEYS, *own}
    if not own or set(tree["env"]) - kept:
        kept.remove("stop_value")  # unless the new env takes all the old one's settings, it is another task
    tree["env"] = keep_only(tree["env"], kept)


def _replace_policy(tree: dict[str, Any], changes: dict[str, Any]) -> None:
    if not _replaces("policy.type", tree, changes):
        return
    name = str(changes["policy.type"])
    if name in POLICIES:
        keys = POLICIES[name].settings_class.dotted_keys()
        if tree["policy"]["type"] not in POLICIES:
            for key in set(tree) - set(RunSettings.model_fields):
                del tree[key]
            tree["env"] = keep_only(tree.get("env", {}), set(tree.get("env", {})) - _STOCK_ENV_KEYS)
    else:
        from ding_ext.stock.config import policy_keys

        keys = policy_keys({"type": name, "import_names": changes.get("policy.import_names", [])})
    # A strategy goes with the learner it was chosen for. DI-engine's model keys have our names, not our meanings.
    across = (name in POLICIES) != (tree["policy"]["type"] in POLICIES)
    dropped = ("exploration", "model") if across else "exploration"
    tree["policy"] = keep_only(tree["policy"], [key for key in keys if not key.startswith(dropped)])


def _replace_exploration(tree: dict[str, Any], changes: dict[str, Any]) -> None:
    if f"{EXPLORATION}.path" in changes:
        changes[EXPLORATION] = changes.pop(f"{EXPLORATION}.path")
    new, old = changes.get(EXPLORATION), get(tree, f"{EXPLORATION}.path")
    if isinstance(new, str) and STRATEGIES.get(new, new) == STRATEGIES.get(str(old), old):
        del changes[EXPLORATION]  # naming the file's own strategy replaces nothing


def _spell_out_exploration(tree: dict[str, Any]) -> None:
    """Writes the strategy out with its defaults, so that an override can reach into it."""
    current, learner = get(tree, EXPLORATION), POLICIES.get(str(get(tree, "policy.type")))
    if current is None:
        field = learner.settings_class.model_fields.get("exploration") if learner else None
        current = plain(field.default) if field else "e_greedy"
    if isinstance(current, str):
        current = {"path": current}
    if isinstance(current, dict) and "path" in current:
        fields = strategy_named(str(current["path"]), EXPLORATION).parameters_class.model_fields
        defaults = {name: plain(field.default) for name, field in fields.items() if not field.is_required()}
        assign(tree, EXPLORATION, defaults | current)
