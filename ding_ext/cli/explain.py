"""Write a page on what a run's policy does, and a small rule that imitates it."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ding_ext.cli.common import add_overrides, add_overwrite, add_trust, heavy_imports, short_path
from ding_ext.cli.export import describe_verdict
from ding_ext.cli.numbers import interval, number, of, other_metrics


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_dir", metavar="RUN_DIR", help="a run folder, or one of its checkpoints")
    parser.add_argument("-o", "--output-dir", metavar="DIR", help="for explain.html and rule.py; default: the run's")
    parser.add_argument("--against", metavar="RULE", help="module:rule, rule.py or a run; default: the run's baseline")
    add_overrides(parser)
    add_trust(parser)
    add_overwrite(parser)


def run(arguments: Namespace) -> int:
    with heavy_imports():
        from ding_ext.explaining.explanation import Explanation
        from ding_ext.explaining.page import write_page
        from ding_ext.runs.outputs import check_replaceable, output
        from ding_ext.runs.weights import locate
        from ding_ext.settings.overrides import parse_overrides
        from ding_ext.training.process import torch_threads

    run_dir = locate(arguments.run_dir)[0]
    page, rule = (Path(arguments.output_dir or run_dir).expanduser() / name for name in ("explain.html", "rule.py"))
    for path in page, rule:
        check_replaceable(path, arguments.overwrite)
    with torch_threads(1):
        found = Explanation(arguments.run_dir, arguments.against, parse_overrides(arguments.overrides), arguments.trust)
    summary = [describe_verdict(found.result), _describe_rule(found)]
    text = write_page(found, run_dir.absolute().name, summary, {"of": of, "others": other_metrics})
    for path, content in (page, text), (rule, found.rule.source):
        with output(path, arguments.overwrite) as file:
            file.write(content.encode())
    print(*summary, *found.departures, f"Wrote {short_path(page)} and {short_path(rule)}.", sep="\n")
    return 0


def _describe_rule(found: Any) -> str:
    if not found.scores:
        return (
            f"The small rule in rule.py accounts for {max(found.rule.likeness, 0):.0%} of the variance of the policy's "
            "actions. It was NOT played, since the run has no simulator, so its gain is unknown."
        )
    _, policy, rule = found.scores
    if rule.get("limits_met", True) is not True:
        return "The small rule in rule.py was NOT shown to keep the limits, so its gain counts for nothing."
    if None in (policy["mean"], rule["mean"]):
        return "The small rule in rule.py cannot be compared with the policy, since not all episodes ended."
    width = (policy["high"] or 0) - (policy["low"] or 0)
    returns = f"It returns {number(rule['mean'], width)} where the policy returns {number(policy['mean'], width)}."
    if found.kept is None:
        return (
            f"The small rule in rule.py has no gain to keep, as the policy showed none on the same episodes. {returns}"
        )
    mean, low, high = (each and 100 * each for each in found.kept)
    share = interval(mean, low, high, "%")
    return f"The small rule in rule.py keeps {share} of the policy's gain over {found.baseline}. {returns}"
