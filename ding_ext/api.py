"""The Python interface: train, load, evaluate, compare, export."""

import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from easydict import EasyDict

from ding_ext import stored
from ding_ext.control_logs.record import Record
from ding_ext.control_logs.serving import InLogTerms, with_texts
from ding_ext.core.errors import ConfigError, RunError
from ding_ext.core.imports import import_object
from ding_ext.core.randomness import derive_seed
from ding_ext.envs.factory import EnvFactory, env_class
from ding_ext.evaluation import comparison, plots
from ding_ext.evaluation.allowance import Allowance
from ding_ext.evaluation.judges import Judges
from ding_ext.evaluation.video import record_video
from ding_ext.plan.request import Overrides
from ding_ext.policies import Policy
from ding_ext.policies.rule import rule_name
from ding_ext.resuming import reopen, rescore_best
from ding_ext.runs.folder import RunFolder, locked
from ding_ext.runs.outputs import check_replaceable, output
from ding_ext.runs.progress import say
from ding_ext.runs.trust import open_config
from ding_ext.runs.weights import locate, read_weights, result_for
from ding_ext.settings.loading import Config
from ding_ext.settings.run import MAX_EPISODES, RACE
from ding_ext.sources import open_source
from ding_ext.sources.log import simulator_of
from ding_ext.stored import Candidate, load_run
from ding_ext.training.pacing import Budget
from ding_ext.training.process import stop_requests, torch_threads
from ding_ext.training.race import Race
from ding_ext.training.supervisor import Callback, Supervisor

__all__ = ["ConfigError", "RunError", "compare", "evaluate", "export", "load_policy", "make_env", "train"]

_WORK_OF_A_COMPARISON = 300_000  # env steps, where the user sets no number of episodes. Vectorised, ten times that


def train(
    config: Config | None = None,
    overrides: Overrides = None,
    output_dir: str | Path | None = None,
    *,
    env: str | Callable[..., Any] | None = None,
    callbacks: Sequence[Callback | str] = (),
    resume: bool = False,
    progress: bool = False,
    trust: bool = False,
) -> EasyDict:
    """Trains a shipped name, a config file or a dict. Returns what result.json holds, and `run_dir`.

    `env` is a name, a class or a function. It replaces the config's env, and without a config means
    `policy.type=auto`. `callbacks` follow the config's own. With `resume`, goes on with the run in `output_dir`,
    whose own config is the default. `trust` lets the config of a stranger's run, resumed or as the baseline, run code.
    """
    began = time.perf_counter()
    if env is not None and config is None and not resume:
        config = {"env": env}
    elif env is not None:
        overrides = {"env": env, **(overrides or {})}
    with contextlib.ExitStack() as stack:
        if resume:
            if output_dir is None:
                raise ConfigError("--resume needs the run's folder: -o DIR.")
            folder = RunFolder.existing(output_dir)
            stack.enter_context(locked(folder.path))
            plans, history, states = reopen(folder, config, overrides, trust)
        else:
            if config is None:
                raise ConfigError("Name a config with -c, or an env with --env. `ding-ext list` shows the choices.")
            if output_dir is not None:
                RunFolder(output_dir).check_unused()
            plans, history, states = open_source(config, overrides).plans, {}, {}

        # All that can be the user's mistake is built before there is a folder.
        plan, source, settings = plans[0], plans[0].source, plans[0].settings
        callbacks = [callbacks] if callable(callbacks) or isinstance(callbacks, str) else callbacks
        called = [_as_callback(callback) for callback in (*settings.callbacks, *callbacks)]
        stack.enter_context(torch_threads(settings.threads))
        baseline = stored.as_policy(settings.baseline, plan.task, trust, "baseline")
        runs = [stack.enter_context(contextlib.closing(each.make_run(fresh=not history))) for each in plans]
        judge = stack.enter_context(contextlib.closing(source.judge(plan, baseline)))
        if test_judge := source.test_judge(plan, baseline):
            stack.callback(test_judge.close)
        for run in runs:
            run.start(states.get(run.name))
            rescore_best(run, judge)
        if progress and not resume and (headline := source.headline(plans)):
            say(headline)

        stop = stack.enter_context(stop_requests())
        if not resume:
            folder = RunFolder.fresh(settings.exp_name, settings.seed) if output_dir is None else RunFolder(output_dir)
            stack.enter_context(locked(folder.path))
            folder.check_unused()
            folder.episodes.unlink(missing_ok=True)
            folder.log_record.unlink(missing_ok=True)
        source.save(folder, fresh=not history)
        folder.result.unlink(missing_ok=True)
        is_shared = len({each.settings.max_env_step for each in plans}) == 1
        budget = Budget(settings, history, time.perf_counter() - began, judge.closing_share, is_shared)
        race, judges, rows = Race(runs, history.get(RACE)), Judges(judge, test_judge), history.get("metrics", ())
        result = Supervisor(race, judges, folder, budget, stop, called, rows, progress).run()
    return EasyDict(result, run_dir=str(folder.path))


def load_policy(run_dir: str | Path, overrides: Overrides = None, *, trust: bool = False) -> Policy:
    """A run's best weights, acting greedily, with no need of its env. The path of a checkpoint picks that one."""
    policy, record = stored.load_policy(run_dir, overrides, trust), Record.of(run_dir)
    return InLogTerms(policy, record) if record.labels else policy


def evaluate(
    run_dir: str | Path,
    overrides: Overrides = None,
    *,
    episodes: int | None = None,
    video: str | Path | None = None,
    trust: bool = False,
    overwrite: bool = False,
) -> EasyDict:
    """Measures a run's policy on episodes that training never saw, and records one as `video` (.mp4 or .gif)."""
    _check_episodes(episodes)
    plan, policy = load_run(run_dir, overrides, trust)
    settings = plan.settings
    seed, count = derive_seed(settings.seed, "later evaluation"), int(episodes or settings.env.n_evaluator_episode)
    with torch_threads(settings.threads):
        if video is not None:
            player = simulator_of(plan).envs.players(1, evaluation=True)[0]()
            with contextlib.closing(player.env):
                record_video(policy, player, seed % 2**31, settings.env.max_eval_steps, Path(video), overwrite)
        judge = plan.source.test_judge(plan, episodes=count) or plan.source.judge(plan, episodes=count)
        with contextlib.closing(judge):
            return EasyDict(judge.report(policy, seed))


def compare(
    candidates: Sequence[Candidate],
    overrides: Overrides = None,
    *,
    env: str | Callable[..., Any] | None = None,
    episodes: int | None = None,
    plot: str | Path | None = None,
    trust: bool = False,
    overwrite: bool = False,
) -> EasyDict:
    """Plays rules, run folders and `random` on the same random numbers. Returns `episodes`, and `results` in order.

    A rule is a function from one observation to one action, or its module:function. The env is that of the first run,
    unless `env` names one. Without `episodes`, it plays until the intervals are narrow, or for some seconds.
    """
    _check_episodes(episodes)
    if isinstance(candidates, str) or len(candidates) < 2:
        raise ConfigError("A comparison needs two or more rules, run folders or `random`.")
    if plot is not None:
        plots.check_plot(plot := Path(plot).expanduser(), overwrite)
    plan = stored.plan_for(candidates, env, overrides, trust)
    policies = [stored.as_policy(each, plan.task, trust, "compare") for each in candidates]
    seed, simulator = derive_seed(plan.settings.seed, "comparison"), simulator_of(plan)
    least, work = (1024, 10 * _WORK_OF_A_COMPARISON) if simulator.envs.is_vectorised else (32, _WORK_OF_A_COMPARISON)
    count = int(episodes or least)
    judge = simulator.test_judge(plan, episodes=count) or simulator.judge(plan, episodes=count)
    with torch_threads(1), contextlib.closing(judge):
        played = judge.compare(policies, seed, None if episodes else Allowance(work=work))
        results = comparison.results([rule_name(each) for each in candidates], played, judge.summarise)
    if plot is not None:
        plots.draw(results, plot, overwrite)
    return EasyDict(episodes=len(played[0]["return"]), results=results)


def export(
    run_dir: str | Path, path: str | Path, *, k: int | None = None, trust: bool = False, overwrite: bool = False
) -> dict[str, list[str]]:
    """Writes a run's greedy policy as ONNX, once the file has given its actions. Returns its inputs and outputs.

    A run from a log of slates gives the ids of `k` items, by default as many as the log's slates had.
    """
    from ding_ext.recommenders.serving.export import export_recommender, has_catalogue
    from ding_ext.serving.export import export_policy
    from ding_ext.serving.metadata import with_metadata

    if (path := Path(path).expanduser()).suffix.lower() != ".onnx":
        raise ConfigError(f"-o {path} must end in .onnx.")
    check_replaceable(path, overwrite)
    open_config(RunFolder.existing(locate(run_dir)[0]), trust)
    with torch_threads(1):
        policy = stored.load_policy(run_dir, None, trust)
        if k is not None and not has_catalogue(policy):
            raise ConfigError("-k is for a recommender that learned from a log.")
        content, names = export_recommender(policy, k) if has_catalogue(policy) else export_policy(policy)
    task, ranges = None if has_catalogue(policy) else policy.task, read_weights(run_dir).ranges
    if (record := Record.of(run_dir)).labels:
        content, names = with_texts(content, record)
        ranges = {**ranges, **dict(zip(record.names[0], ranges[""].T, strict=True))}  # for a port of each column
    content = with_metadata(content, task, stored.given_names(run_dir), ranges, result_for(run_dir))
    with output(path, overwrite) as file:
        file.write(content)
    return names


def make_env(name: str, /, **settings: Any) -> Any:
    """One registered BaseEnv, such as `make_env("bitflip", n_bits=8)`."""
    return EnvFactory(env_class(name, settings.pop("import_names", ())), settings).make()


def _as_callback(callback: Callback | str) -> Callback:
    function = import_object(callback, "callbacks") if isinstance(callback, str) else callback
    if not callable(function):
        raise ConfigError(f"callbacks: {callback!r} cannot be called. It should take (row, policy).")
    return function


def _check_episodes(episodes: int | None) -> None:
    if episodes is not None and episodes not in range(1, MAX_EPISODES + 1):
        raise ConfigError(f"episodes={episodes}: should be a whole number from 1 to {MAX_EPISODES:,}.")
