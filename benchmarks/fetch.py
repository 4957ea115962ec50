"""Env steps a second while learning Fetch, on two cores and on one, and RL Zoo's TQC: python -m benchmarks.fetch."""

import os
import time
from collections.abc import Iterator
from statistics import median

from benchmarks.tools import measure, print_table
from ding_ext.sources import resolve
from ding_ext.training.process import torch_threads

WARM_UP, STEPS, PEER_SECONDS = 1_000, 2_400, 150


def rate(env: str, cores: int) -> float:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    trainer = resolve({"env": env}, {"env_manager.overlap": cores > 1}).make_trainer()
    trainer.start(None)
    trainer.run(lambda: trainer.env_steps < WARM_UP, None)
    began, before = time.perf_counter(), trainer.env_steps
    trainer.run(lambda: trainer.env_steps < before + STEPS, None)
    seconds = time.perf_counter() - began
    trainer.close()
    os.sched_setaffinity(0, allowed)
    return (trainer.env_steps - before) / seconds


def rows() -> Iterator[list[str]]:
    for env in "FetchReach-v4", "FetchPush-v4":
        pairs = [(rate(env, 2), rate(env, 1)) for _ in range(3)]
        two, one = (median(side) for side in zip(*pairs, strict=True))
        yield [f"`{env}`", f"{two:.0f}", f"on one core: {one:.0f}", f"{two / one:.2f}x"]
    peer = measure("benchmarks.side_zoo", "FetchPush-v4", 0, PEER_SECONDS)
    theirs = peer["steps"] / peer["seconds"]
    yield ["`FetchPush-v4`", f"on one core: {one:.0f}", f"RL Zoo's TQC: {theirs:.1f}", f"{one / theirs:.0f}x"]


if __name__ == "__main__":
    with torch_threads(1):
        print_table(["Task", "Steps a second", "Beside", "Ratio"], rows())
