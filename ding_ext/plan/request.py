"""What the user asks for: a config under its overrides, before anything is derived."""

import copy
import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from ding_ext.core.errors import ConfigError
from ding_ext.core.settings import unknown_key
from ding_ext.plan.env_names import as_name
from ding_ext.plan.overriding import AUTO, apply_overrides, as_changes, drop_replaced, expand_env_names
from ding_ext.policies import policy_class
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.migrate import upgrade_config
from ding_ext.settings.loading import Config, load_config
from ding_ext.settings.modules import find_modules
from ding_ext.settings.overrides import assign, flatten, get, keep_only, merge
from ding_ext.settings.run import MOST_FINAL_EPISODES, RACE, EnvSection, RunSettings
from ding_ext.tables.settings import NO_SIMULATOR

Tree = dict[str, Any]
Overrides = Mapping[str, Any] | None


@dataclasses.dataclass(frozen=True)
class Request:
    tree: Tree  # all but `data`
    data: Tree | None  # the section that names a log
    overridden: Mapping[str, bool]  # each overridden key, and whether the config lacked it
    # Where the policy is to be derived, what the user asks of it, by dotted key. These reach into the derived parts.
    policy_changes: Tree | None
    folder: RunFolder | None  # of the stored run whose config this is

    @property
    def learner(self) -> str:
        return self.tree["policy"]["type"]

    @property
    def is_for_di_engine(self) -> bool:
        return self.learner != AUTO and policy_class(self.learner) is None

    @functools.cached_property
    def settings(self) -> RunSettings:
        """With defaults where a plan may derive others."""
        return self.checked(self.tree)

    def given(self, key: str) -> Any:
        """None where the user has left it open."""
        return (self.policy_changes or {}).get(key, get(self.tree, key))

    def over(self, defaults: Tree) -> Self:
        return dataclasses.replace(self, tree=merge(defaults, self.tree))

    def merged(self, derived: Tree) -> Tree:
        """The one merge of a plan: the derived settings, then the user's."""
        if self.policy_changes is None:
            return merge(derived, self.tree)
        tree = copy.deepcopy(merge({"policy": self.tree["policy"]} | derived, self.tree | {"policy": {}}))
        apply_overrides(tree, self.policy_changes)
        return tree

    def checked(self, tree: Tree) -> RunSettings:
        """All of a tree but the env's own keys and the policy."""
        for key in self.overridden.keys() & tree.keys() - RunSettings.model_fields.keys():  # n_bits for env.n_bits
            raise ConfigError(unknown_key(key, sorted({*RunSettings.dotted_keys(), *flatten(tree)} - {key})))
        return RunSettings.parse(tree | {"env": keep_only(tree["env"], EnvSection.model_fields)})


def read_request(config: Config, overrides: Overrides, folder: RunFolder | None, trusted: bool) -> Request:
    """A config that is not `trusted` finds no modules."""
    tree, changes = upgrade_config(load_config(config)), as_changes(overrides or {})
    tree.pop(RACE, None)
    if callable(tree.get("env")):
        tree["env"] = as_name(tree["env"])
    beside = [] if isinstance(config, Mapping) else [Path(config).expanduser().resolve().parent]
    find_modules(tree, changes, [*beside, Path.cwd()], trusted)
    expand_env_names(tree, changes)
    if (data := _take_data(tree, changes)) is not None:
        tree.setdefault("exp_name", Path(str(data.get("path", ""))).name.partition(".")[0] or "log")
        for key, default in ("env.type", NO_SIMULATOR), ("policy.type", AUTO):
            if get(tree, key) is None:
                assign(tree, key, changes.get(key, default) if key == "env.type" else default)
    if changes.get("policy.type") == "batched_dqn" and has_hindsight(tree):
        del changes["policy.type"]  # it is translated to that anyway, and keeps its hindsight

    learner = changes.get("policy.type", get(tree, "policy.type"))
    is_derived = learner == AUTO or (get(tree, "policy.type") == AUTO and policy_class(str(learner)) is not None)
    drop_replaced(tree, changes)
    policy_changes = _take_policy(tree, changes, learner) if is_derived else None
    overridden = apply_overrides(tree, changes)
    for section in "env", "policy":
        if not isinstance(get(tree, f"{section}.type"), str):
            RunSettings.parse(tree | {"env": {"type": ""}, "policy": {}})  # a misspelt section is the likely cause
            raise ConfigError(f"{section}.type must be a name. `ding-ext list` shows the choices.")
    if "n_evaluator_episode" not in tree["env"]:  # a number that the user set is kept to
        tree["env"].setdefault("max_evaluator_episode", MOST_FINAL_EPISODES)
    return Request(tree, data, overridden, policy_changes, folder)


def has_hindsight(tree: Tree) -> bool:
    """Whether it is DI-engine's config for BitFlip, whose hindsight its pipelines ignore."""
    is_dqn_on_bitflip = (get(tree, "policy.type"), get(tree, "env.type")) == ("dqn", "bitflip")
    return is_dqn_on_bitflip and isinstance(get(tree, "policy.other.her"), dict)


def _take_data(tree: Tree, changes: Tree) -> Tree | None:
    """Takes `data` out of both. It may be just a path."""
    keys = [key for key in changes if key.partition(".")[0] == "data"]
    if "data" not in tree and not keys:
        return None
    section = tree.pop("data", {})
    own = {"data": section if isinstance(section, dict) else {"path": section}}
    for key in keys:
        assign(own, "data.path" if key == "data" else key, changes.pop(key))
    return own["data"]


def _take_policy(tree: Tree, changes: Tree, learner: str) -> Tree:
    own = as_changes({"policy": tree.get("policy") or {}})
    own |= {key: changes.pop(key) for key in list(changes) if key.startswith("policy.")}
    tree["policy"] = {"type": learner}
    return {key: value for key, value in own.items() if key not in ("policy", "policy.type")}
