"""Train one config, or just name an env."""

from argparse import ArgumentParser, Namespace
from typing import Any

from ding_ext.cli.common import add_overrides, add_source, add_trust, data_override, heavy_imports, short_path, source
from ding_ext.cli.wording import describe_evaluation, describe_gain, describe_limits
from ding_ext.core.errors import ConfigError


def add_arguments(parser: ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument("-s", "--seed", type=int, help="short for seed=SEED")
    parser.add_argument("-o", "--output-dir", metavar="DIR", help="the run folder (default: a new one under runs/)")
    parser.add_argument("--resume", action="store_true", help="go on with the run in DIR")
    parser.add_argument("--print-config", action="store_true", help="print the resolved config and stop")
    add_trust(parser)
    add_overrides(parser)


def run(arguments: Namespace) -> int:
    config, overrides = _read_request(arguments)
    with heavy_imports():
        from ding_ext import api
        from ding_ext.runs.folder import RunFolder
        from ding_ext.settings import text
        from ding_ext.sources import open_source

    if arguments.print_config:
        plan, *rivals = open_source(config or source(arguments), overrides).plans
        plan.make_policy()  # the last of the checks
        if rivals:
            print(f"# That of {plan.name}, which would race {', '.join(each.name for each in rivals)}.")
        print(text.dump(plan.config), end="")
        return 0
    before = RunFolder(arguments.output_dir).read_result() if arguments.resume and arguments.output_dir else None
    result = api.train(
        config, overrides, arguments.output_dir, resume=arguments.resume, progress=True, trust=arguments.trust
    )
    print(
        f"{result.status.capitalize()} after {result.env_steps:,} steps and {result.updates:,} updates, "
        f"in {result.train_seconds:.1f} s."
    )
    if len(result.race) > 1:
        print(_describe_race(result.race))
    if result.best_env_steps not in (0, result.env_steps):
        print(f"The weights of step {result.best_env_steps:,} were better than the last, and are the result.")
    print(describe_evaluation(result), *describe_limits(result), sep="\n")
    if "baseline" in result:
        print(describe_gain(result))
    print(f"Run folder: {short_path(result.run_dir)}")
    if before and (before["status"], before["env_steps"]) == (result.status, result.env_steps):
        remedy = (
            "set env.stop_value=None or raise it" if result.status == "solved" else "raise max_env_step or max_seconds"
        )
        print(f"The run had ended already, so nothing was trained. To go on, {remedy}.")
    return 3 if result.get("limits_met") is False else 0


def _describe_race(race: list[dict[str, Any]]) -> str:
    lines = [f"{next(each['name'] for each in race if each['won'])} won the race:"]
    for each in race:
        earned = "" if each["return"] is None else f", return {each['return']:.5g}"
        lines.append(f"  {each['name']}: {each['share']:.0%} of the budget{earned}")
    return "\n".join(lines)


def _read_request(arguments: Namespace) -> tuple[Any, dict[str, Any]]:
    """The config and the overrides. Any mistake that shows without torch is refused before its slow import."""
    from ding_ext.settings.loading import check_file
    from ding_ext.settings.overrides import parse_overrides
    from ding_ext.settings.run import check_overrides

    named = arguments.output_dir if arguments.resume else arguments.config or arguments.env
    for word in arguments.overrides:
        if "=" not in word and not named:
            raise ConfigError(f"{word!r} is not KEY=VALUE. Did you mean {'-o' if arguments.resume else '-c'} {word}?")
    overrides = parse_overrides(arguments.overrides) | ({} if arguments.seed is None else {"seed": arguments.seed})
    overrides |= data_override(arguments)
    check_overrides(overrides)
    if arguments.config:
        check_file(arguments.config)
    return arguments.config if arguments.resume else source(arguments), overrides
