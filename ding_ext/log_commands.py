"""What `collect` and `estimate` do, for either kind of log."""

import contextlib
import functools
import os
import secrets
from pathlib import Path
from typing import Any, NamedTuple

from ding_ext import stored
from ding_ext.control_logs.collecting import play_log
from ding_ext.control_logs.evaluation import estimates, refused
from ding_ext.control_logs.record import Record
from ding_ext.control_logs.settings import ControlDataSettings
from ding_ext.core.errors import ConfigError
from ding_ext.core.protocols import Task
from ding_ext.core.spaces import SlateSpace
from ding_ext.core.statistics import Estimate
from ding_ext.recommenders.logs import commands as on_slates
from ding_ext.recommenders.logs.schema import slates_of
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.outputs import output
from ding_ext.runs.spaces import parse_task
from ding_ext.runs.weights import locate, read_weights
from ding_ext.settings.overrides import assign
from ding_ext.settings.run import MAX_EPISODES
from ding_ext.sources.log import simulator_of
from ding_ext.tables import require_extra
from ding_ext.tables.names import fold, matches
from ding_ext.training.process import torch_threads

_ROWS_AT_A_TIME = 5_000  # envs times candidates. Their whole episodes are held in memory
_SEEDS = 10**8  # so that an episode's id has no more digits than a spreadsheet keeps


class Collected(NamedTuple):
    episodes: int
    rows: int
    seed: int
    of_slates: bool


def collect(
    source: stored.Candidate,
    path: str | Path,
    overrides: dict[str, Any],
    *,
    env: Any = None,
    episodes: int | None = None,
    trust: bool = False,
    overwrite: bool = False,
) -> Collected:
    """Of a run, a rule or `random`. Without a `seed` among the overrides it draws one, so no two logs are the same."""
    require_extra()
    from ding_ext.recommenders.logs.collecting import play_slates
    from ding_ext.tables.writing import check_suffix, write_table

    check_suffix(path := Path(path).expanduser())
    if os.path.lexists(path) and not overwrite:
        raise ConfigError(f"{path} exists, and a log cannot be made again. Choose another name, or add --overwrite.")
    if not callable(source) and stored.is_run(source):
        plan, policy = stored.load_run(source, ({} if env is None else {"env": env}) | overrides, trust)
    else:
        plan = stored.plan_for([source], env, overrides, trust)
        policy = stored.as_policy(source, plan.task, trust, "collect")
    settings, of_slates = plan.settings, _picks_slates(plan.task)
    episodes = settings.env.n_evaluator_episode if episodes is None else episodes
    if not 1 <= episodes <= MAX_EPISODES:
        raise ConfigError(f"--episodes {episodes}: should be from 1 to {MAX_EPISODES:,}.")
    rows_of_a_step = slates_of(plan.task).num_candidates if of_slates else 1
    at_a_time = min(episodes, max(_ROWS_AT_A_TIME // rows_of_a_step, 1))
    seed = settings.seed if "seed" in overrides else secrets.randbelow(_SEEDS)
    make_envs = functools.partial(simulator_of(plan).evaluation_envs, plan)
    with torch_threads(settings.threads), contextlib.closing(make_envs(at_a_time)) as envs:
        play = play_slates if of_slates else play_log
        parts = play(policy, envs, episodes, seed, settings.env.max_eval_steps, lambda: make_envs(1))
        with output(path, overwrite) as file:
            return Collected(episodes, write_table(file, path.suffix, parts), seed, of_slates)


def estimate(run: str | Path, path: str | Path, overrides: dict[str, Any], trust: bool = False) -> dict[str, Estimate]:
    folder, weights = RunFolder.existing(locate(run)[0]), read_weights(run)
    if weights.task is None or _picks_slates(parse_task(weights.task)):
        load = functools.partial(stored.load_run, run, trust=trust)
        if weights.task is not None or _picks_slates(load({})[0].task):
            return on_slates.estimate(load, str(path), overrides)
    tree = {"data": _for_another_log(weights.config.get("data", {}), Path(path).expanduser())}
    for key in filter(lambda key: key.startswith("data."), list(overrides := dict(overrides))):
        assign(tree, key, overrides.pop(key))
    record = Record.of(folder.path)
    log = record.read(ControlDataSettings.parse(tree["data"], "data"))
    fresh = ~record.has_learned(log)
    if not fresh.any() or (fresh.all() and record.is_within(log)):
        return refused("The policy learned from this log. Use one that it has not seen.")
    policy = stored.load_policy(run, overrides, trust)
    task = policy.task if weights.logged_actions is None else log.task(weights.logged_actions)
    with torch_threads(1):
        return estimates(log, fresh, policy, task, weights.config["seed"])


def _for_another_log(data: dict[str, Any], path: Path) -> dict[str, Any]:
    """A run's `data` section, with those of its names for columns that the other log has too."""
    require_extra()
    from ding_ext.control_logs.minari import minari_file
    from ding_ext.tables.files import read_names

    header = [] if minari_file(path) else [*map(fold, read_names(path, data.get("encoding", "utf-8")))]
    named = {
        role: [given] if isinstance(given, str) else given or [] for role, given in data.get("columns", {}).items()
    }
    kept = [role for role, patterns in named.items() if any(matches(name, patterns) for name in header)]
    return data | {"path": str(path), "columns": {role: data["columns"][role] for role in kept}}


def _picks_slates(task: Task) -> bool:
    """They may be numbered, as Discrete actions."""
    keys = getattr(task.observation_space, "spaces", ())
    return isinstance(task.action_space, SlateSpace) or all(key in keys for key in ("user", "doc", "response"))
