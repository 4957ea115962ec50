"""Our side of a race: TASK SEED LIMIT CONFIG, which may be `auto`."""

import functools
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cmaes  # noqa: F401  these two are imported on first use, and no side's imports are timed
import scipy.special  # noqa: F401

import ding_ext
from benchmarks.referee import Referee
from ding_ext.policies import Policy
from ding_ext.sources import resolve
from ding_ext.training.process import torch_threads
from ding_ext.training.run import Run


def main(task: str, seed: int, limit: float, config: str) -> None:
    source = {"env": task} if config == "auto" else config
    overrides = {"seed": seed} | ({"env.n_bits": int(task)} if task.isdigit() else {})
    run, referee, advance = resolve(source, overrides).make_run(), Referee(task, seed, limit), Run.advance

    def refereed(run: Run, proceed: Callable[[], bool], folder: Path = Path()) -> None:
        act = functools.partial(_act, run.policy.for_evaluation(0))
        advance(run, lambda: referee.check(run.trainer.env_steps, act, run.name) or proceed(), folder)

    Run.advance = refereed
    with torch_threads(1), tempfile.TemporaryDirectory() as folder:
        referee.start()
        if config != "auto":
            run.start()
            run.advance(lambda: True)
        # All of `auto` is timed: its look at the env, every candidate, and the evaluations that compare them.
        result = ding_ext.train(source, overrides, folder)
        referee.check(result.env_steps, functools.partial(_act, ding_ext.load_policy(folder)), is_last=True)


def _act(policy: Policy, obs: Any, memory: Any) -> tuple[Any, Any]:
    actions, extras = policy.compute_actions(obs, memory)
    return actions, extras.get("state")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), sys.argv[4])
