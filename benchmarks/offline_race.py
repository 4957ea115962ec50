"""Beside d3rlpy's defaults, on the same logs and core: python -m benchmarks.offline_race [NAME ...].

Each of its algorithms trains for `--seconds`, and is scored by its best checkpoint on the true env. Ours gets a fifth
of the time that this checkpoint took, reading the log included, and is scored by its last weights. All have one seed.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

import ding_ext
from benchmarks.offline import RUNS, SOURCES
from benchmarks.tools import ROOT, print_table

PEERS = {"stock": ["DiscreteCQL", "DiscreteBCQ"], "oven": ["IQL", "TD3PlusBC"]}


def as_rule(path: Path) -> Callable[[Any], Any]:
    module = torch.jit.load(path)
    return lambda obs: module(torch.from_numpy(obs)[None])[0].detach().numpy()


def rows(names: list[str], seconds: float, python: str) -> Iterator[list[str]]:
    for name in names:
        source = SOURCES[name]
        log = source.write(RUNS / name / "seed_0.parquet", 0)
        for algorithm in PEERS[name]:
            with tempfile.TemporaryDirectory() as scratch:
                command = python, Path(__file__).with_name("side_d3rlpy.py"), log, algorithm, str(seconds), scratch
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=scratch)
                saved = list(Path(scratch).glob("*.pt"))
                scores = source.returns(*map(as_rule, saved), episodes=200)
                best, took = max(zip(scores, (float(path.stem) for path in saved), strict=True))
                run = ding_ext.train({"data": log}, {"max_seconds": took / 5, "data.holdout": 0}, Path(scratch, "run"))
                ours = source.returns(run.run_dir, "random", episodes=200)[0]
            yield [name, algorithm, f"{best:.4g}", f"{took:.1f}", f"{ours:.4g}", f"{run.train_seconds:.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PEERS))
    parser.add_argument("--seconds", type=float, default=90)
    parser.add_argument("--python", default=str(ROOT / ".venv-d3rlpy" / "bin" / "python"))
    options = parser.parse_args()
    header = "Log", "d3rlpy's", "Its best return", "Its seconds", "Our return", "Our seconds"
    print_table(header, rows(options.names, options.seconds, options.python))
