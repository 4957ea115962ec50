"""Train one config, or just name an env."""

from argparse import ArgumentParser, Namespace

from ding_ext.cli.common import add_overrides, add_source, describe_figures, heavy_imports, short_path, source
from ding_ext.core.errors import ConfigError


def add_arguments(parser: ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument("-s", "--seed", type=int, help="short for seed=SEED")
    parser.add_argument("-o", "--output-dir", metavar="DIR", help="the run folder (default: a new one under runs/)")
    parser.add_argument("--resume", action="store_true", help="go on with the run in DIR")
    parser.add_argument("--print-config", action="store_true", help="print the resolved config and stop")
    add_overrides(parser)


def run(arguments: Namespace) -> int:
    with heavy_imports():
        from ding_ext import api
        from ding_ext.resolve import resolve
        from ding_ext.runs.folder import RunFolder
        from ding_ext.settings import text
        from ding_ext.settings.loading import read_tree
        from ding_ext.settings.overrides import parse_overrides

    for word in arguments.overrides:
        if "=" not in word and not (arguments.output_dir if arguments.resume else arguments.config or arguments.env):
            raise ConfigError(f"{word!r} is not KEY=VALUE. Did you mean {'-o' if arguments.resume else '-c'} {word}?")
    overrides = parse_overrides(arguments.overrides) | ({} if arguments.seed is None else {"seed": arguments.seed})
    if arguments.print_config:
        experiment = resolve(source(arguments), overrides)
        experiment.make_policy()  # the last of the checks
        print(text.dump(experiment.config), end="")
        return 0
    before = RunFolder(arguments.output_dir).read_result() if arguments.resume and arguments.output_dir else None
    config = arguments.config if arguments.resume else source(arguments)
    result = api.train(config, overrides, arguments.output_dir, resume=arguments.resume, progress=True)
    last = ""
    if result.last_return_mean != result.eval_return_mean:
        last = f" These are the best weights; the last earned {result.last_return_mean:.4g}."
    print(
        f"{result.status.capitalize()} after {result.env_steps:,} steps and {result.updates:,} updates, "
        f"in {result.train_seconds:.1f} s.\n{describe_figures(result)}{last}\nRun folder: {short_path(result.run_dir)}"
    )
    if before and (before["status"], before["env_steps"]) == (result.status, result.env_steps):
        remedy = "set env.stop_value=None or raise it" if result.status == "solved" else "raise max_env_step"
        if result.status != "solved" and read_tree(RunFolder(result.run_dir).config)["max_env_step"] > result.env_steps:
            remedy = "raise max_seconds"
        print(f"The run had ended already, so nothing was trained. To go on, {remedy}.")
    return 0
