"""From a config's `env` section to a factory of envs."""

import difflib
from collections.abc import Mapping
from typing import Any

from ding_ext.core.actions import pointing_choice
from ding_ext.core.columns import names_of
from ding_ext.core.errors import ConfigError
from ding_ext.core.items import ListedItems, find_items
from ding_ext.core.protocols import Task
from ding_ext.core.randomness import derive_seed
from ding_ext.core.settings import unknown_key
from ding_ext.core.spaces import leaf_spaces
from ding_ext.envs.factory import EnvFactory, declared_keys, default_settings, env_class
from ding_ext.settings.loading import plain
from ding_ext.settings.run import EnvSection, RunSettings


def check_foreign_keys(envs: EnvFactory, overridden: Mapping[str, bool]) -> None:
    """An env that declares no keys may take any, so there only a near miss of a known key is an error."""
    declared = declared_keys(envs.cls)
    added = [key for key, is_new in overridden.items() if is_new and key.startswith("env.") and key.count(".") == 1]
    written = {f"env.{name}" for name in envs.cfg} - set(added)
    known = [*written, *(f"env.{name}" for name in [*declared, *EnvSection.model_fields])]
    for key in added:
        if key not in known and (declared or difflib.get_close_matches(key, known, cutoff=0.92)):
            raise ConfigError(unknown_key(key, known))


def task_of(envs: EnvFactory, env: EnvSection) -> Task:
    if unreadable := envs.survey.unreadable:
        raise ConfigError(
            f"No network of ours can read observation {', '.join(map(repr, unreadable))}. Turn it into numbers with "
            f"env.wrappers, or if the policy can do without it, set env.ignore_obs=[{','.join(unreadable)}]."
        )
    task = envs.task(env.collector_env_num)._replace(
        track=env.tracked_keys, limits=env.limits, choose_from=env.choose_from, act_on=env.act_on
    )
    if task.choose_from is not None:
        pointing_choice(task)  # refuses a key or actions that do not fit
    if not isinstance(find_items(task), ListedItems) and task.act_on is not None:
        raise ConfigError(f"env.act_on={task.act_on} needs a Sequence action, and this env's is {task.action_space}.")
    names_of(task.observation_space, "obs", env.obs_names)  # refuses too many or too few
    return task


def same_spaces(first: Task, second: Task) -> bool:
    """As far as a policy depends on them. The bounds of an observation may follow the data."""

    def shapes(task: Task) -> list[Any]:
        return [(path, leaf.shape, getattr(leaf, "n", None)) for path, leaf in leaf_spaces(task.observation_space)]

    return shapes(first) == shapes(second) and first.action_space == second.action_space


def env_factory(section: Mapping[str, Any], settings: RunSettings) -> EnvFactory:
    cls, loop_keys = env_class(settings.env.type, settings.env.import_names), set(EnvSection.model_fields)
    if hasattr(cls, "settings_class"):
        # Checked together, so that a misspelt key is compared with the loop's keys and the env's.
        both: Any = type("EnvSection", (cls.settings_class, EnvSection), {})
        section = plain(both.parse(section, "env"))
    own = {key: value for key, value in plain({**default_settings(cls), **section}).items() if key not in loop_keys}
    manager, seed = settings.env_manager, derive_seed(settings.seed, "env construction") % 2**31
    return EnvFactory(
        cls,
        own,
        "subprocess" in manager.type,
        manager.overlap,
        seed,
        settings.env.largest_bound,
        settings.env.ignore_obs,
    )
