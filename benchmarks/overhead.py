"""Three ratios: start-up, a DQN update and the RecSim simulator, each beside its floor or its peer."""

import importlib.util
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import numpy as np
import torch

import ding_ext
from benchmarks.tools import ROOT, print_table, seconds_per_call, spawn
from ding_ext.recommenders.recsim.google import import_scenario
from ding_ext.recommenders.recsim.scenarios import SCENARIOS
from ding_ext.sources import resolve
from ding_ext.training.process import torch_threads

USERS = 4096


def seconds_until(marker: str, *arguments: object) -> float:
    """From the start of a Python process until it has made the file `marker`."""
    with tempfile.TemporaryDirectory() as scratch:
        began, process = time.perf_counter(), spawn(*arguments, cwd=scratch)
        while not Path(scratch, marker).exists():
            if process.poll() is not None and not Path(scratch, marker).exists():
                raise RuntimeError(f"{arguments} ended without making {marker}.")
            time.sleep(0.002)
        seconds = time.perf_counter() - began
        process.kill()
        process.wait()
    return seconds


def alternate(ours: Callable[[], float], other: Callable[[], float]) -> tuple[float, float]:
    pairs = [(ours(), other()) for _ in range(5)]
    return median(pair[0] for pair in pairs), median(pair[1] for pair in pairs)


def start_up() -> tuple[float, float]:
    # tb/ is the last thing that a run makes before its first step.
    return alternate(
        lambda: seconds_until("run/tb", ROOT / "entry" / "serial_main.py", "-c", "bitflip", "-o", "run"),
        lambda: seconds_until("done", "-c", "import torch; open('done', 'w')"),
    )


def update(optimizer: str) -> tuple[float, float]:
    """One update of bitflip_50, with its sampling, relabelling, optimiser step and target update."""
    plan = resolve("bitflip_50", {"policy.learn.optimizer": optimizer})
    trainer = plan.make_trainer()
    trainer.start(None)
    trainer.run(lambda: trainer.env_steps < 20_000, None)
    policy, settings = trainer.policy, trainer.policy.settings
    batch, (hidden,) = settings.learn.batch_size, settings.model.encoder_hidden_size_list
    inputs, outputs = policy.inputs.encoder.size, plan.task.action_space.n + 1
    x, w1, h, w2, y = (
        torch.randn(*s)
        for s in [(batch, inputs), (inputs, hidden), (batch, hidden), (hidden, outputs), (batch, outputs)]
    )
    forward, backward = [(x, w1), (h, w2)] * (2 + settings.double), [(h.T, y), (y, w2.T), (x.T, h)]
    gram = w1 @ w1.T
    newton_schulz = [(w1, w1.T), (gram, gram), (gram, w1)] * (4 if optimizer == "muon" else 0)  # 4 steps for 100 inputs
    products = [(a, b, a @ b) for a, b in forward + backward + newton_schulz]
    return alternate(
        lambda: seconds_per_call(lambda: policy.run_updates(policy.source.replay.batches(8, batch)), 0.5) / 8,
        lambda: seconds_per_call(lambda: [torch.mm(a, b, out=out) for a, b, out in products], 0.5),
    )


def simulator(scenario: str) -> tuple[float, float]:
    """Seconds for one step of one user. Google's simulator runs bare, without our wrappers."""
    config = {"num_candidates": 10, "slate_size": 2, "resample_documents": True, "seed": 0}
    envs = ding_ext.make_env("recsim", scenario=scenario, **config).make_twin(USERS)
    envs.reset(0)
    slates = np.random.default_rng(0).random((USERS, 10)).argsort(1)[:, :2]
    google, slate = import_scenario(scenario).create_environment(config), itertools.cycle(slates)
    google.reset()
    return alternate(
        lambda: seconds_per_call(lambda: envs.step(slates), 0.4) / USERS,
        lambda: seconds_per_call(lambda: google.step(next(slate))[2] and google.reset(), 0.4),
    )


def rows() -> Iterator[list[str]]:
    with_recsim = importlib.util.find_spec("recsim") is not None
    ours, floor = start_up()
    yield [
        "Start-up to the first step" + ", with the extras" * with_recsim,
        f"{ours:.2f} s",
        f"`import torch`: {floor:.2f} s",
        f"{ours / floor:.2f}x the time",
    ]
    for optimizer in "adam", "muon":
        ours, floor = update(optimizer)
        yield [
            f"A DQN update with {optimizer.capitalize()}",
            f"{ours * 1e3:.2f} ms",
            f"its products: {floor * 1e3:.2f} ms",
            f"{ours / floor:.2f}x the time",
        ]
    for scenario in SCENARIOS if with_recsim else ():
        ours, google = simulator(scenario)
        yield [
            scenario,
            f"{1 / ours:,.0f} steps/s",
            f"Google's: {1 / google:,.0f} steps/s",
            f"{google / ours:.0f}x the speed",
        ]


if __name__ == "__main__":
    with torch_threads(1):
        print_table(["Work", "ding_ext", "Beside", "Ratio"], rows())
