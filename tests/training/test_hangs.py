"""An env that never returns holds up neither a stop nor an exit."""

import json
import os
import signal
import time
from pathlib import Path

import pytest
import torch

import ding_ext
from ding_ext.core.errors import Interrupted
from ding_ext.runs.checkpoints import load_checkpoint
from ding_ext.training import process
from tests.envs.scripted import Scripted, config_of
from tests.toys import finish, start, wait_for

pytestmark = pytest.mark.slow

PARENT = """
import os, time
from ding_ext.envs.workers import WorkerGroup

def hang():
    print(os.getpid(), flush=True)
    time.sleep(100)

idle, busy = WorkerGroup(hang), WorkerGroup(hang)
print(idle._process.pid, flush=True)
busy.ask("reset")
busy.answer()
"""


@pytest.mark.parametrize("manager", ["base", "subprocess"])
def test_a_signal_stops_and_saves_a_run_whose_env_hangs(manager, monkeypatch):
    trainer = os.getpid()

    def hang_once(env, action):
        env.life = getattr(env, "life", 0) + Path("r").exists()  # the steps since the run began
        if env.life == 21 and not Path("hung").exists():
            Path("hung").touch()
            os.kill(trainer, signal.SIGTERM)
            time.sleep(60)
        return 0

    monkeypatch.setattr(process, "_PATIENCE", 0.1)
    config, began = config_of(lambda: Scripted(reward=hang_once), steps=32, collector_env_num=1), time.monotonic()
    with pytest.raises(Interrupted, match="SIGTERM and saved at step 20"):
        ding_ext.train(config, {"env_manager.type": manager}, "r")
    assert time.monotonic() - began < 30
    assert json.loads(Path("r/result.json").read_text())["status"] == "interrupted"
    assert load_checkpoint(Path("r/ckpt/last.pt"))["updates"] > 0
    assert ding_ext.train(output_dir="r", resume=True).env_steps == 32


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_workers_exit_with_a_killed_parent():
    parent = start("-c", PARENT)
    try:
        workers = [int(parent.stdout.readline()) for _ in range(2)]
        assert all(map(is_running, workers))
    finally:
        parent.kill()
    began = time.monotonic()
    wait_for(lambda: not any(map(is_running, workers)))
    assert time.monotonic() - began < 30
    finish(parent)


def test_a_forked_env_may_use_torch_after_the_trainer_has_started_its_threads():
    def in_parallel(*_):
        return torch.ones(200_000).sum().item()

    with process.torch_threads(2):
        in_parallel()
    config = config_of(lambda: Scripted(reward=in_parallel), steps=16, collector_env_num=1)
    result = ding_ext.train(config, {"threads": 2, "env_manager.type": "subprocess", "max_seconds": 20})
    assert result.eval_return_mean == 3 * 200_000
