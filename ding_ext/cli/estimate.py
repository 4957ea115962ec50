"""Estimate a trained run's value from a log."""

import json
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import Any

from ding_ext.cli.common import add_overrides, add_trust, heavy_imports
from ding_ext.cli.log_wording import control_verdict

_LINES = {
    "step_reward": "step_reward",
    **{name: f"  {name}" for name in ("direct", "inverse_propensity", "self_normalized", "doubly_robust")},
    **{name: name for name in ("logged", "gain", "return")},
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_dir", metavar="RUN_DIR", help="a run folder, or one of its checkpoints")
    parser.add_argument("--data", required=True, metavar="FILE", help="a log, as CSV or Parquet, or a Minari folder")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_trust(parser)
    add_overrides(parser)


def run(arguments: Namespace) -> int:
    with heavy_imports():
        from ding_ext.log_commands import estimate
        from ding_ext.settings.overrides import parse_overrides

    found = estimate(arguments.run_dir, arguments.data, parse_overrides(arguments.overrides), arguments.trust)
    if arguments.json:
        fields = {name: each._asdict() for name, each in found.items()}
        print(json.dumps({name: {k: v for k, v in own.items() if k != "reason" or v} for name, own in fields.items()}))
    else:
        _print_table(found)
    return 0


def _print_table(found: Mapping[str, Any]) -> None:
    print(f"{'Estimate':22}{'Value':>10}   95% interval")
    reasons: dict[str, str] = {}  # each with the first estimate that it bars
    for name, label in ((name, label) for name, label in _LINES.items() if name in found):
        value, low, high, reason = found[name]
        if value is not None:
            print(f"{label:22}{value:>10.4g}" + ("" if low is None else f"   {low:.4g} to {high:.4g}"))
        elif label == name:
            print(f"{label:22}{'none':>10}")
            reasons.setdefault(reason, name)
    if "step_reward" not in found and found["gain"].value is not None:
        print(control_verdict(found["gain"].low, found["gain"].high))
    for reason, name in reasons.items():
        print(textwrap.fill(f"No {name}: {reason}", 120))
