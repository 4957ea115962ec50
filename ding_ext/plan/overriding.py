"""Applying overrides, some of which replace a whole component."""

from collections.abc import Mapping
from typing import Any

from ding_ext.core.components import Catalog
from ding_ext.core.errors import ConfigError
from ding_ext.core.settings import Fact, keys_with
from ding_ext.envs.factory import declared_keys, env_class
from ding_ext.exploration.catalog import CATALOG as STRATEGY_CATALOG
from ding_ext.exploration.schedules import retyped
from ding_ext.plan.env_names import as_name, env_section
from ding_ext.policies import policy_class
from ding_ext.policies.curiosity import CATALOG as BONUS_CATALOG
from ding_ext.settings.loading import as_typed, plain
from ding_ext.settings.overrides import assign, flatten, get, keep_only
from ding_ext.settings.run import EVAL_SHARE, EnvSection, RunSettings, loop_keys, task_names

AUTO = "auto"
EXPLORATION = STRATEGY_CATALOG.key
_COMPONENTS = STRATEGY_CATALOG, BONUS_CATALOG
_OF_THE_TASK = (
    "stop_value",
    "judged_by",
    "limits",
    "track",
    "choose_from",
    "act_on",
    "obs_names",
    "test_kwargs",
    "cuts_end",
)
_SCHEDULES = "_schedule", "learning_rate_factor", "curiosity.weight"


def as_changes(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Each value by its dotted key. A strategy and a schedule are values, and so replace the old one whole."""
    components = tuple(catalog.key for catalog in _COMPONENTS)
    changes = flatten(as_typed(overrides), is_leaf=lambda key: key.startswith(components) or key.endswith(_SCHEDULES))
    return changes | ({"env": as_name(changes["env"])} if changes.get("env", {}) != {} else {})


def expand_env_names(tree: dict[str, Any], changes: dict[str, Any]) -> None:
    """Writes out an `env` that is just a name, as --env gives it. In a config without a policy, it means `auto`."""
    if tree.get("env") is not None and not isinstance(tree["env"], dict):
        name = as_name(tree["env"])
        tree["env"] = env_section(name)
        tree.setdefault("exp_name", name.rpartition(":")[2])
        if isinstance(policy := tree.setdefault("policy", {}), dict):
            policy.setdefault("type", AUTO)
    if isinstance(changes.get("env"), str):
        section = env_section(changes.pop("env"))
        if isinstance(old := tree.get("env"), dict) and any(old.get(key) != value for key, value in section.items()):
            _drop(tree, Fact.OF_ONE_TASK)
        changes |= {f"env.{key}": value for key, value in section.items()} | changes


def drop_replaced(tree: dict[str, Any], changes: dict[str, Any]) -> None:
    """Takes out of `tree` what belongs to an env or a learner that the changes replace."""
    _pace_evaluations(tree, changes, _replace_env(tree, changes))
    _replace_policy(tree, changes)


def apply_overrides(tree: dict[str, Any], changes: dict[str, Any]) -> dict[str, bool]:
    """Changes `tree` in place. Returns each overridden key, and whether it was new to the tree."""
    changes = dict(changes)
    for catalog in _COMPONENTS:
        _replace_component(catalog, tree, changes)
    missing = object()
    overridden = {key: get(tree, key, missing) is missing for key in changes}
    for key in sorted(changes, key=lambda key: (key.count("."), not key.endswith(".type"))):  # a whole before its parts
        for catalog in _COMPONENTS:
            if key.startswith(f"{catalog.key}."):
                _spell_out(catalog, tree)
        parent, _, name = key.rpartition(".")
        if name == "type" and parent.endswith(_SCHEDULES):
            assign(tree, parent, retyped(get(tree, parent), changes[key]))
        assign(tree, key, changes[key])
    return overridden


def _replaces(key: str, tree: dict[str, Any], changes: dict[str, Any]) -> bool:
    return get(tree, key) is not None and changes.get(key) not in (None, get(tree, key))


def _pace_evaluations(tree: dict[str, Any], changes: dict[str, Any], new_task: bool) -> None:
    """A cadence that the user set is kept to exactly. One that is a default, or was set for another task, is not."""
    if "eval_every" in changes:
        tree.pop("eval_share", None)
    elif new_task:
        tree["eval_share"] = tree.get("eval_share") or EVAL_SHARE
    elif "eval_every" not in tree and not get(tree, "policy.eval.evaluator.eval_freq"):
        tree.setdefault("eval_share", EVAL_SHARE)


def _replace_env(tree: dict[str, Any], changes: dict[str, Any]) -> bool:
    """Returns whether the changes make it another task."""
    # A file that leaves its task to the env's default has no key for it, and any other name is taken as new.
    new_task = bool(task_names(changes).items() - task_names(flatten(tree)).items())
    if _replaces("env.type", tree, changes):
        new_task |= _keep_shared_settings(tree, changes)
    if new_task and isinstance(tree.get("env"), dict):
        for key in _OF_THE_TASK:
            tree["env"].pop(key, None)
    return new_task


def _keep_shared_settings(tree: dict[str, Any], changes: dict[str, Any]) -> bool:
    """Returns whether it is another task, as it is unless the new env takes all the old one's settings."""
    modules = changes.get("env.import_names", get(tree, "env.import_names", ()))
    new = EnvSection.parse({"type": changes["env.type"], "import_names": modules}, "env")
    own = declared_keys(env_class(new.type, new.import_names))
    kept = {*loop_keys(), *own}
    new_task = not own or bool(set(tree["env"]) - kept)
    tree["env"] = keep_only(tree["env"], kept)
    return new_task


def _drop_di_engine_keys(tree: dict[str, Any]) -> None:
    for key in set(tree) - set(RunSettings.model_fields):
        del tree[key]
    _drop(tree, Fact.FOR_DI_ENGINE)


def _drop(tree: dict[str, Any], fact: Fact) -> None:
    dropped = keys_with(fact)
    tree["env"] = {name: value for name, value in tree.get("env", {}).items() if f"env.{name}" not in dropped}


def _replace_policy(tree: dict[str, Any], changes: dict[str, Any]) -> None:
    if not _replaces("policy.type", tree, changes):
        return
    name = str(changes["policy.type"])
    old = str(tree["policy"]["type"])
    new_class, was_di_engine = policy_class(name), old != AUTO and policy_class(old) is None
    if new_class is not None or name == AUTO:
        keys = new_class.settings_class.dotted_keys() if new_class else []
        if was_di_engine:
            _drop_di_engine_keys(tree)
    else:
        from ding_ext.di_engine.config import policy_keys

        keys = policy_keys({"type": name, "import_names": changes.get("policy.import_names", [])})
    # A strategy goes with the learner it was chosen for. DI-engine's model keys have our names, not our meanings.
    across = (new_class is None) != was_di_engine
    dropped = ("exploration", "curiosity.", "model") if across else ("exploration", "curiosity.")
    tree["policy"] = keep_only(tree["policy"], [key for key in keys if not key.startswith(dropped)])


def _replace_component(catalog: Catalog, tree: dict[str, Any], changes: dict[str, Any]) -> None:
    key = catalog.key
    if f"{key}.path" in changes:
        name, whole = changes.pop(f"{key}.path"), changes.get(key)
        other = whole.get("path") if isinstance(whole, dict) else whole
        if other is not None and catalog.path_of(str(other)) != catalog.path_of(str(name)):
            raise ConfigError(f"{key}={other} and {key}.path={name} each name the {catalog.kind}. Give only one.")
        changes[key] = whole | {"path": name} if isinstance(whole, dict) else name
    new, old = changes.get(key), get(tree, f"{key}.path")
    if isinstance(new, str) and catalog.path_of(new) == catalog.path_of(str(old)):
        del changes[key]  # naming the file's own component replaces nothing


def _spell_out(catalog: Catalog, tree: dict[str, Any]) -> None:
    """Writes a component out with its defaults, so that an override can reach into it."""
    current, learner = get(tree, catalog.key), policy_class(str(get(tree, "policy.type")))
    if current is None and catalog is STRATEGY_CATALOG:
        field = learner.settings_class.model_fields.get("exploration") if learner else None
        current = plain(field.default) if field else "e_greedy"
    if isinstance(current, str):
        current = {"path": current}
    if isinstance(current, dict) and "path" in current:
        fields = catalog.find(str(current["path"])).parameters_class.model_fields
        defaults = {name: plain(field.default) for name, field in fields.items() if not field.is_required()}
        assign(tree, catalog.key, defaults | current)
