"""Compare rules, runs and `random` on the same episodes."""

import json
import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ding_ext.cli.common import add_overwrite, add_trust, heavy_imports
from ding_ext.cli.wording import describe_candidate, describe_rarity


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("words", nargs="+", metavar="CANDIDATE", help="module:rule, rule.py, a run or random; then any KEY=VALUE")
    add("--env", metavar="NAME", help="default: that of the first run")
    add("--episodes", type=int, metavar="N", help="default: as many as narrow intervals need, within some seconds")
    add("--json", action="store_true", help="print one JSON object")
    add("--plot", default="compare.png", metavar="FILE", help="default: %(default)s")
    add_trust(parser)
    add_overwrite(parser)


def run(arguments: Namespace) -> int:
    with heavy_imports():
        from ding_ext import api
        from ding_ext.settings.overrides import parse_overrides

    candidates = [word for word in arguments.words if not _is_override(word)]
    overrides = parse_overrides(word for word in arguments.words if word not in candidates)
    options = {name: getattr(arguments, name) for name in ("env", "episodes", "plot", "trust", "overwrite")}
    found = api.compare(candidates, overrides, **options)
    if arguments.json:
        print(json.dumps(found))
        return 0
    print(f"Mean returns on the same {found.episodes:,} episodes, with 95% intervals:")
    for result in found.results:
        print(result.name, *describe_candidate(result, result is found.results[0]), sep="\n  ")
    print(describe_rarity(found.episodes))
    print(f"Plot: {arguments.plot}")
    return 0


def _is_override(word: str) -> bool:
    """A rule's keywords have an equals sign too, and so have the folders of a sweep."""
    return bool(re.match(r"[^(]*=", word)) and not Path(re.sub(r"(?<=\.py)[:(].*", "", word)).exists()
