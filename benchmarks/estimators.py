"""How often an estimate's interval holds the truth: `python -m benchmarks.estimators [--logs N] [--obp PYTHON]`.

With `--obp`, the Python of a venv that has Open Bandit Pipeline, it compares errors and CPU times with that instead.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.shops import Shelf
from benchmarks.tools import print_table
from ding_ext.recommenders.logs.estimators import Estimate, Estimator
from ding_ext.recommenders.logs.opening import open_log
from ding_ext.recommenders.logs.settings import DataSettings
from ding_ext.training.process import torch_threads


def without_one_choice() -> Shelf:
    shelf = Shelf(items=8)
    shelf.preference[0, shelf.target[0, 0]] = 1e-12
    return shelf


SHELVES = {
    "Single items": (Shelf(items=10), 3000),
    "A skewed logger": (Shelf(items=10, skew=1.0), 5000),
    "Rare clicks": (Shelf(items=10, appeal=0.03), 5000),
    "Long-tailed revenue": (Shelf(items=10, priced=True), 3000),
    "100 returning users": (Shelf(items=10, users=100), 3000),
    "Rankings, 3 of 5": (Shelf(slots=3), 3000),
    "Rankings, a skewed logger": (Shelf(slots=3, skew=0.7), 3000),
    "Rankings, competing items": (Shelf(items=8, slots=3, clicks="choice"), 3000),
    "Rankings, a cascade": (Shelf(slots=3, clicks="cascade"), 3000),
    "A choice that is never shown": (without_one_choice(), 3000),
}
_SINGLE_ITEMS = "Single items", "A skewed logger", "Rare clicks"


def estimate(shelf: Shelf, path: Path) -> dict[str, Estimate]:
    """Of the shelf's target policy."""
    reader = open_log(DataSettings(path=str(path)))
    log = reader.read(reader.features.infer(embedded=True))
    places = np.array([log.ids.index(str(item)) for item in shelf.target.ravel()]).reshape(shelf.target.shape)
    return Estimator(log).estimate(places[log.user["segment"]])


def holds(found: dict[str, Estimate], truths: dict[str, float]) -> dict[str, bool]:
    """For each interval that is given."""
    given = {name: each for name, each in found.items() if each.value is not None}
    return {name: each.low <= truths.get(name, truths["step_reward"]) <= each.high for name, each in given.items()}


def coverage(folder: Path, logs: int, names: list[str]) -> None:
    def row(name: str) -> list[object]:
        (shelf, steps), found = SHELVES[name], []
        for seed in range(logs):
            shelf.log(steps, seed).to_parquet(folder / "log.parquet")
            found.append(estimate(shelf, folder / "log.parquet"))
        truths = shelf.truths()
        shares = pd.DataFrame([holds(each, truths) for each in found]).astype(float).mean()
        given = np.array([each["step_reward"][:3] for each in found if each["step_reward"].value is not None])
        cells = [name, f"{steps:,}", f"{truths['step_reward']:.4f}", f"{len(given)} of {logs}"]
        if not len(given):
            return [*cells, "", "", "", f"{shares.min():.0%} ({shares.idxmin()})"]
        cells += [f"{given[:, 0].mean():.4f}", f"{np.median(given[:, 2] - given[:, 1]) / 2:.4f}"]
        return [*cells, f"{shares['step_reward']:.0%}", f"{shares.min():.0%} ({shares.idxmin()})"]

    header = ["Log", "Steps", "Truth", "Given", "Mean estimate", "Half-width", "Holds", "The worst interval"]
    print_table(header, map(row, names or SHELVES))


def beside_obp(folder: Path, logs: int, python: str) -> None:
    def row(name: str) -> list[object]:
        (shelf, steps), paths = SHELVES[name], [folder / f"{seed}.csv" for seed in range(logs)]
        for seed, path in enumerate(paths):
            shelf.log(steps, seed).to_csv(path, index=False)
        estimate(shelf, paths[0])  # neither side's imports are timed
        began = time.process_time()
        ours = np.array([estimate(shelf, path)["doubly_robust"].value for path in paths], float)
        seconds = time.process_time() - began
        script, target = Path(__file__).with_name("side_obp.py"), json.dumps(shelf.target[:, 0].tolist())
        theirs = json.loads(subprocess.run([python, script, target, *paths], check=True, capture_output=True).stdout)
        given, truth = ~np.isnan(ours), shelf.truths()["step_reward"]
        errors = [np.array(values)[given] - truth for values in (ours, *(each["values"] for each in theirs))]
        cells = [f"{np.sqrt(np.mean(error**2)):.5f}" for error in errors]
        return [name, given.sum(), *cells, *(f"{seconds / each['seconds']:.2f}" for each in theirs)]

    header = ["Log", "Logs", "Our error", "OBP, logistic", "OBP, boosted", "Time over logistic", "Over boosted"]
    print_table(header, map(row, _SINGLE_ITEMS))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="LOG", help="rows of the table; by default all")
    parser.add_argument("--logs", type=int, default=100)
    parser.add_argument("--obp", metavar="PYTHON")
    arguments = parser.parse_args()
    with torch_threads(1), tempfile.TemporaryDirectory() as scratch:
        if arguments.obp:
            beside_obp(Path(scratch), arguments.logs, arguments.obp)
        else:
            coverage(Path(scratch), arguments.logs, arguments.names)
