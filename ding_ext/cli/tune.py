"""Find a rule's best parameters, and confirm the gain on fresh episodes."""

import json
import shlex
from argparse import ArgumentParser, Namespace

from ding_ext.cli.common import add_overrides, add_space, heavy_imports, typed_ranges
from ding_ext.cli.wording import describe_evaluation, describe_gain, describe_limits


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("rule", metavar="RULE", help="module:function, whose parameters have defaults")
    parser.add_argument("--env", required=True, metavar="NAME", help="as for train")
    add_space(parser, "repeat it for each parameter", required=True)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_overrides(parser)


def run(arguments: Namespace) -> int:
    with heavy_imports():
        from ding_ext.settings.overrides import parse_overrides
        from ding_ext.studies.tuning import tune

    result = tune(arguments.rule, arguments.env, typed_ranges(arguments), parse_overrides(arguments.overrides))
    if arguments.json:
        print(json.dumps(result))
    else:
        print(f"The best parameters found: {shlex.quote(result['rule'])}")
        print(describe_evaluation(result), *describe_limits(result), describe_gain(result), sep="\n")
    return 3 if result.get("limits_met") is False else 0
