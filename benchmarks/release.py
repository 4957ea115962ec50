"""The loop's and the process's time beside another checkout: python -m benchmarks.release FOLDER [CONFIG ...].

For the release: mkdir old && git archive a7020fa | tar -x -C old
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.tools import ROOT, print_table, spawn

# Both sides take the same steps, about those that the config needs, so that luck plays no part.
STEPS = {
    "bitflip": 15_360,
    "cartpole_ppo": 24_576,
    "cartpole_dqn": 16_384,
    "pendulum_td3": 4_800,
    "recsim_slateq": 51_200,
}


def seconds(checkout: Path, config: str) -> tuple[float, float]:
    """Those of the loop without its evaluations, and of the whole process."""
    with tempfile.TemporaryDirectory() as scratch:
        command = checkout / "entry" / "serial_main.py", "-c", config, "-o", "run", "env.stop_value=None"
        began, process = time.perf_counter(), spawn(*command, f"max_env_step={STEPS[config]}", cwd=scratch)
        output = process.communicate()[0]
        if process.returncode:
            sys.exit(output)
        result = json.loads(Path(scratch, "run", "result.json").read_text())
        return result["train_seconds"] - result["eval_seconds"], time.perf_counter() - began


def rows(other: Path, configs: list[str], repeats: int) -> Iterator[list[str]]:
    for config in configs:
        pairs = [(seconds(ROOT, config), seconds(other, config)) for _ in range(repeats)]
        loop, process = (median(ours[part] / theirs[part] for ours, theirs in pairs) for part in (0, 1))
        yield [f"`{config}`", f"{STEPS[config]:,}", f"{loop:.2f}x", f"{process:.2f}x"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("configs", nargs="*", default=list(STEPS))
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print_table(
        ["Config", "Env steps", "Loop", "Process"], rows(options.folder.resolve(), options.configs, options.repeats)
    )
