"""Write a run's greedy policy as ONNX."""

from argparse import ArgumentParser, Namespace

from ding_ext.cli.common import add_overwrite, add_trust, heavy_imports
from ding_ext.cli.numbers import Metrics
from ding_ext.cli.wording import describe_evaluation, describe_gain, describe_limits


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_dir", metavar="RUN_DIR", help="a run folder, or one of its checkpoints")
    parser.add_argument("-o", "--output", default="policy.onnx", metavar="FILE", help="default: %(default)s")
    parser.add_argument("-k", type=int, metavar="N", help="items that a recommender gives; default: its slate size")
    add_trust(parser)
    add_overwrite(parser)


def run(arguments: Namespace) -> int:
    with heavy_imports():
        from ding_ext import api
        from ding_ext.runs.weights import result_for

    names = api.export(
        arguments.run_dir, arguments.output, k=arguments.k, trust=arguments.trust, overwrite=arguments.overwrite
    )
    print(f"Checked and wrote {arguments.output}: {', '.join(names['inputs'])} to {', '.join(names['outputs'])}.")
    print(describe_verdict(result_for(arguments.run_dir)))
    return 0


def describe_verdict(result: Metrics) -> str:
    if "verdict" not in result:
        return "Verdict: not_shown. Only the final weights of a run that ended with a verdict have one."
    evidence = describe_gain(result) if "baseline" in result else describe_evaluation(result)
    return "\n".join([f"Verdict: {result['verdict']}. {evidence}", *describe_limits(result)])
