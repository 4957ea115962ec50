"""From a shop's CSV to a served policy: `python -m benchmarks.catalogue DIR [ROWS ...]`. Times are CPU seconds."""

import argparse
import json
import resource
import sys
import time
from pathlib import Path

import numpy as np

import ding_ext
from benchmarks.shops import Catalogue
from benchmarks.tools import measure, print_table

ITEMS, _ROWS_AT_A_TIME, _REQUESTS = 20_000, 1_000_000, 300


def write_log(shop: Catalogue, rows: int, path: Path) -> None:
    for part, begin in enumerate(range(0, rows, _ROWS_AT_A_TIME)):
        table = shop.log(min(_ROWS_AT_A_TIME, rows - begin), part)
        table.assign(session=table.session + begin).to_csv(path, index=False, mode="a", header=not part)


def train(log: str, run: str, *overrides: str) -> None:
    """In a process of its own, whose time includes its start."""
    result = ding_ext.train({"data": log}, dict(each.split("=") for each in overrides), run)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    print(json.dumps(result | {"cpu_seconds": usage.ru_utime + usage.ru_stime}))


def row(folder: Path, rows: int, user: str) -> list[object]:
    shop, log, run = Catalogue(ITEMS, user=user, users=2000), folder / f"{user}_{rows}.csv", folder / f"{user}_{rows}"
    if not log.exists():
        write_log(shop, rows, log)
    result = measure("benchmarks.catalogue", "--train", log, run)
    policy, everyone = ding_ext.load_policy(run), np.arange(len(shop.favourite))
    users = [
        {name: column[index] for name, column in shop.user_columns(everyone).items()} for index in range(_REQUESTS)
    ]
    began = time.process_time()
    for each in users:
        policy.recommend(each, 10)
    milliseconds = (time.process_time() - began) / _REQUESTS * 1000
    rates = shop.value(policy, len(everyone)), shop.click_rate(everyone, shop.popularity.argmax()).mean()
    estimate = [result[f"eval_step_reward{end}"] for end in ("", "_low", "_high")]
    return [
        f"{rows:,}",
        user,
        f"{result['cpu_seconds']:.0f}",
        f"{result['megabytes'] / 1000:.1f}",
        *(f"{rate:.3f}" for rate in (*rates, shop.best_single_item())),
        "none" if estimate[0] is None else "{:.2f} ({:.2f} to {:.2f})".format(*estimate),
        f"{milliseconds:.1f}",
    ]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--train"]:
        sys.exit(train(*sys.argv[2:]))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR", help="for the logs and the runs")
    parser.add_argument("rows", type=int, nargs="*", default=[1_000_000, 10_000_000], metavar="ROWS")
    parser.add_argument("--user", choices=["taste", "id"], default="taste", help="what the log shows of a user")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    header = [
        "Rows",
        "User",
        "Seconds",
        "Peak GB",
        "Click rate",
        "Most shown",
        "Best single",
        "Estimate",
        "recommend, ms",
    ]
    print_table(header, (row(arguments.folder.absolute(), rows, arguments.user) for rows in arguments.rows))
