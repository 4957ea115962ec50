"""With the start method of macOS and Windows, and without what only POSIX has."""

import json
import multiprocessing
import os
import signal
from pathlib import Path

import numpy as np
import pytest

import ding_ext
from ding_ext.envs.workers import WorkerGroup
from ding_ext.runs.checkpoints import load_checkpoint
from tests.toys import ROOT, TINY, arguments, finish, start, wait_for

WITHOUT_POSIX = {"PYTHONPATH": os.pathsep.join([str(ROOT / "tests" / "without_posix"), str(ROOT)])}
COMMANDS = """
import sys
from ding_ext.cli import main

for command in sys.argv[1:]:
    if status := main(command.split()):
        sys.exit(status)
"""
GOALS = {**TINY, "env_manager.overlap": True, "env.evaluator_env_num": 1, "env.n_evaluator_episode": 2}


def run(*commands):
    return start("-c", COMMANDS, *commands, env=WITHOUT_POSIX)


def result(folder):
    return json.loads(Path(folder, "result.json").read_text())


@pytest.mark.parametrize("code", ["import fcntl", "import signal; signal.SIGHUP", "import os; vars(os)['fork']()"])
def test_the_stand_in_for_windows_bites(code):
    status, _, error = finish(start("-c", f"exec({code!r}, {{'__name__': 'ding_ext.x'}})", env=WITHOUT_POSIX))
    assert status == 1 and "POSIX only" in error


@pytest.mark.slow
def test_the_default_path():
    rule = "examples.shop:order_up_to"
    status, _, error = finish(
        run(
            f"train --env examples.shop:Shop baseline={rule} max_seconds=2 -o shop",
            f"compare {rule} shop --episodes 20",
            "export shop -o shop.onnx",
            "train --env bitflip env.n_bits=4 max_env_step=1500 env.stop_value=None -o goals",
            "train --resume -o goals max_env_step=1600",
            "eval goals",
            f"sweep -c bitflip --seeds 0 -o sweep {' '.join(arguments(TINY))}",
        )
    )
    assert status == 0, error
    assert result("shop")["updates"] > 0 and Path("shop.onnx").exists()
    assert result("goals")["env_steps"] >= 1600
    assert result("sweep/seed_0")["status"] == "finished"


@pytest.mark.slow
def test_ctrl_c_saves_a_run():
    process = run(f"train -c bitflip -o r {' '.join(arguments(TINY))} max_env_step=1e9")
    wait_for(lambda: process.poll() is not None or Path("r/metrics.jsonl").exists())
    process.send_signal(signal.SIGINT)
    status, _, error = finish(process)
    assert status == 130, error
    assert result("r")["status"] == "interrupted" and Path("r/ckpt/last.pt").exists()


@pytest.mark.slow
def test_spawned_envs_give_the_weights_that_forked_ones_do():
    status, _, error = finish(run(f"train -c bitflip -o spawned {' '.join(arguments(GOALS))}"))
    assert status == 0, error
    ding_ext.train("bitflip", GOALS, "forked")
    spawned, forked = (Path(name, "ckpt/best.pt") for name in ("spawned", "forked"))
    assert result("spawned")["updates"] > 0
    np.testing.assert_equal(load_checkpoint(spawned)["weights"], load_checkpoint(forked)["weights"])


def test_an_env_that_cannot_be_sent_to_a_spawned_process_is_refused(monkeypatch):
    monkeypatch.setattr(multiprocessing, "Process", multiprocessing.get_context("spawn").Process)
    with pytest.raises(ding_ext.ConfigError, match="top level of a module"):
        WorkerGroup(lambda: None)
