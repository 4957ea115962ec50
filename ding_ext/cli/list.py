"""Show the envs, policies, strategies, bonuses and shipped configs."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path

from ding_ext.cli.common import heavy_imports


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run(_: Namespace) -> int:
    """Each table is printed as soon as it can be. Only the last three need torch."""
    from ding_ext.exploration import STRATEGIES
    from ding_ext.settings.loading import shipped_configs

    _print_table("Configs (-c)", ((name, _headline(path)) for name, path in shipped_configs().items()))
    _print_table("Strategies (policy.exploration)", STRATEGIES.items())
    with heavy_imports():
        from ding_ext.envs.factory import our_envs
        from ding_ext.policies import POLICIES
        from ding_ext.policies.curiosity import BONUSES

    _print_table("Bonuses (policy.curiosity)", BONUSES.items())
    envs = our_envs()
    _print_table("Envs (env.type)", ((name, ", ".join(cls.settings_class.model_fields)) for name, cls in envs.items()))
    theirs = "dqn, rainbow, ppo, sac, td3 and DI-engine's others, and explore_dqn, run in DI-engine's pipelines"
    print(f"Policies (policy.type)\n  auto, {', '.join(POLICIES)}\n  {theirs}")
    return 0


def _headline(path: Path) -> str:
    return path.read_text(encoding="utf-8").partition("\n")[0].strip('"')


def _print_table(title: str, rows: Iterable[tuple[str, str]]) -> None:
    print(title, *(f"  {name:20}{about}" for name, about in rows), sep="\n", end="\n\n", flush=True)
