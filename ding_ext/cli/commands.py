"""What each command calls and prints."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ding_ext import api
from ding_ext.core.errors import ConfigError
from ding_ext.envs.factory import our_envs
from ding_ext.exploration import STRATEGIES
from ding_ext.policies import POLICIES
from ding_ext.resolve import resolve
from ding_ext.runs.folder import RunFolder
from ding_ext.settings import text
from ding_ext.settings.loading import shipped_configs
from ding_ext.settings.overrides import parse_overrides


def run_train(arguments: Namespace) -> int:
    for word in arguments.overrides:
        if "=" not in word and not (arguments.output_dir if arguments.resume else arguments.config):
            raise ConfigError(f"{word!r} is not KEY=VALUE. Did you mean {'-o' if arguments.resume else '-c'} {word}?")
    overrides = parse_overrides(arguments.overrides) | ({} if arguments.seed is None else {"seed": arguments.seed})
    if arguments.print_config:
        if arguments.config is None:
            raise ConfigError("--print-config needs a config: -c CONFIG.")
        experiment = resolve(arguments.config, overrides)
        experiment.make_policy()  # the last of the checks
        print(text.dump(experiment.config), end="")
        return 0
    before = RunFolder(arguments.output_dir).read_result() if arguments.resume and arguments.output_dir else None
    result = api.train(arguments.config, overrides, arguments.output_dir, resume=arguments.resume, progress=True)
    print(
        f"{result.status.capitalize()} after {result.env_steps:,} steps and {result.updates:,} updates, "
        f"in {result.train_seconds:.1f} s.\n{_describe(result)}\nRun folder: {_short(result.run_dir)}"
    )
    if before and (before["status"], before["env_steps"]) == (result.status, result.env_steps):
        remedy = "set env.stop_value=None or raise it" if result.status == "solved" else "raise max_env_step"
        print(f"The run had ended already, so nothing was trained. To go on, {remedy}.")
    return 0


def run_eval(arguments: Namespace) -> int:
    overrides = parse_overrides(arguments.overrides)
    if arguments.video:
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # pygame would look for a display, and print an error
    figures = api.evaluate(arguments.run_dir, overrides, episodes=arguments.episodes, video=arguments.video)
    if arguments.json:
        print(json.dumps(figures))
    else:
        print(_describe(figures) + (f"\nVideo: {arguments.video}" if arguments.video else ""))
    return 0


def run_sweep(arguments: Namespace) -> int:
    from ding_ext.studies.cells import parse_grid, parse_seeds, plan_cells
    from ding_ext.studies.sweep import sweep

    seeds, grid = parse_seeds(arguments.seeds), parse_grid(arguments.grid)
    cells = plan_cells(arguments.config, parse_overrides(arguments.overrides), grid, seeds)
    failures = sweep(cells, Path(arguments.output_dir), arguments.workers, arguments.ray, progress=True)
    run_report(Namespace(folder=arguments.output_dir))
    for name, error in failures.items():
        print(f"error: {name}: {error}", file=sys.stderr)
    return 1 if failures else 0


def run_report(arguments: Namespace) -> int:
    from ding_ext.studies.report import write_report

    folder = Path(arguments.folder).expanduser()
    for row in write_report(folder):
        score = "no score" if row.iqm is None else f"interquartile mean {row.iqm:.4g}"
        print(f"{row.variant}: {score}, {row.solved} of {row.runs} solved")
    print(f"Report: {_short(folder / 'report.html')}")
    return 0


def run_list(_: Namespace) -> int:
    envs = our_envs()
    _print_table("Envs (env.type)", ((name, ", ".join(cls.settings_class.model_fields)) for name, cls in envs.items()))
    stock = "dqn, rainbow, ppo, sac, td3 and DI-engine's others, and explore_dqn, run in DI-engine's pipelines"
    print(f"Policies (policy.type)\n  {', '.join(POLICIES)}\n  {stock}\n")
    _print_table("Strategies (policy.exploration)", STRATEGIES.items())
    _print_table("Configs (-c)", ((name, _headline(path)) for name, path in shipped_configs().items()))
    return 0


def _describe(figures: Mapping[str, Any]) -> str:
    own = {name.removeprefix("eval_"): value for name, value in figures.items() if name.startswith("eval_")}
    own.pop("seconds", None)
    mean, sem = own.pop("return_mean"), own.pop("return_sem")
    others = ", ".join(f"{name.replace('_', ' ')} {value:.4g}" for name, value in own.items())
    sample = f"+/- {sem:.2g} on {figures['episodes']:,} fresh episodes" if figures["episodes"] > 1 else "on one episode"
    return f"Return {mean:.4g} {sample} ({others})."


def _short(path: str | Path) -> str:
    return os.path.relpath(path) if Path(path).absolute().is_relative_to(Path.cwd()) else str(path)


def _headline(path: Path) -> str:
    return path.read_text(encoding="utf-8").partition("\n")[0].strip('"')


def _print_table(title: str, rows: Iterable[tuple[str, str]]) -> None:
    print(title, *(f"  {name:20}{about}" for name, about in rows), sep="\n", end="\n\n")
