"""Each format_N/ holds runs written by a release. They must keep opening, so never write them again."""

import shutil
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

import ding_ext
from ding_ext.cli import main
from ding_ext.core.errors import Notice
from ding_ext.runs.folder import RunFolder
from ding_ext.studies.report import write_report
from tests.runs.stored import answers, observations
from tests.toys import metrics, same_weights, weights

RUNS = sorted(Path(__file__).parent.glob("format_*/*"))
RESUMABLE = [run for run in RUNS if run.name != "di_engine"]
MORE_STEPS = 64
OF_OPEN_EPISODES = {"open_returns", "episodes", "first", "last", "done", "pending", "steps_left", "starts", "noise"}


def each_of(runs):
    return pytest.mark.parametrize("stored", runs, ids=lambda path: f"{path.parent.name}/{path.name}")


def copy_of(stored):
    run = shutil.copytree(stored, Path("run"))
    if (stored / "log.csv").exists():  # whose path a run stores in full, and a fixture cannot
        log, last = shutil.copy(stored / "log.csv", Path.cwd()), last_checkpoint(run)
        torch.save(last | {"config": last["config"].replace("log.csv", log)}, run / "ckpt" / "last.pt")
    return run


def last_checkpoint(run):
    """As it lies on the disk, with no migration."""
    return torch.load(run / "ckpt" / "last.pt", weights_only=True)


def numbers(tree, path=()):
    """Every array and number of a checkpoint, with its keys."""
    if isinstance(tree, dict | list | tuple):
        for key, part in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from numbers(part, (*path, key))
    elif isinstance(tree, torch.Tensor | int | float):
        yield path, np.asarray(tree, float)


@each_of(RUNS)
def test_a_stored_run_acts_as_it_did_in_its_release(stored):
    policy, expected = ding_ext.load_policy(stored, trust=True), np.load(stored / "expected.npz")
    found = answers(policy, observations(expected, policy.task.observation_space))
    assert set(found) == {name for name in expected if not name.startswith("obs_")}
    for name, value in found.items():
        np.testing.assert_allclose(value, expected[name], rtol=1e-5, atol=1e-5, err_msg=name)


@pytest.mark.slow
@each_of(RESUMABLE)
def test_a_stored_run_loads_whole_and_goes_on(stored):
    run, before = copy_of(stored), last_checkpoint(stored)
    ding_ext.train(output_dir=run, resume=True, trust=True)  # its budget is spent, so it saves just what it loaded
    after = last_checkpoint(run)
    assert [after[name] for name in ("env_steps", "updates")] == [before[name] for name in ("env_steps", "updates")]
    kept = [value for _, value in numbers(after["trainer"]["policy"])]
    kept += [value.numpy() for value in after["weights"].values()]
    restarted = not before["trainer"]["envs"]
    for path, value in numbers(before["trainer"]["policy"]):
        if restarted and OF_OPEN_EPISODES & set(path):
            continue  # the envs were not saved, so their open episodes end here
        if path[-1] == "drought":
            continue  # it timed turns of random actions, which are gone
        if path[0] == "rng" and "pending" in before["trainer"]["policy"]:
            continue  # SlateQ saved a generator that it never drew from
        if stored.name == "log" and {"replay", "pending", "open_returns"} & set(path):
            continue  # batches are drawn from the log itself, so no copy of its rows is kept
        if "images" in stored.name and path[-1] in ("obs", "next_obs"):
            value = value[:, 64:]  # format 1 held each picture twice, in the first columns
        if path[-1] == "reward" and "pending" in before["trainer"]["policy"]:  # SlateQ kept them scaled
            value /= RunFolder(run).read_config()["policy"]["reward_scale"]
        assert any(value.shape == other.shape and np.allclose(value, other, equal_nan=True) for other in kept), path

    loaded = weights(run)
    steps = before["env_steps"] + MORE_STEPS
    result = ding_ext.train(overrides={"max_env_step": steps}, output_dir=run, resume=True)  # signed by now
    assert result.env_steps >= steps and result.updates > before["updates"]
    assert not same_weights(weights(run), loaded)
    assert weights(run, "best.pt").keys() == loaded.keys()
    assert metrics(run)[: len(metrics(stored))] == metrics(stored)


@pytest.mark.slow
@each_of([run for run in RUNS if run.name != "log"])
def test_a_stored_run_evaluates_and_exports(stored):
    if not (stored / "log.csv").exists():
        assert np.isfinite(ding_ext.evaluate(stored, episodes=2, trust=True).eval_return_mean)
    if stored.name not in ("slateq", "di_engine"):
        first = {"two_tower": "items", "hybrid_list": "action.offers"}.get(stored.name, "action")
        assert first in ding_ext.export(stored, "policy.onnx", trust=True)["outputs"]


def test_a_stored_run_knows_the_rows_that_it_learned_from(capsys):
    stored = Path(__file__).parent / "format_3" / "two_tower"
    warnings.simplefilter("always", Notice)
    assert main(["estimate", str(stored), "--data", str(stored / "log.csv")]) == 0
    assert "learned from 480 of this log's sessions" in capsys.readouterr().err


@pytest.mark.slow
def test_stored_runs_are_reported_with_their_scores(undrawn):
    for stored in RUNS:
        shutil.copytree(stored, Path("runs", stored.parent.name, stored.name))
    scores = [RunFolder(stored).read_result()["eval_return_mean"] for stored in RUNS]
    assert Counter(row.iqm for row in write_report(Path("runs"))) == Counter(scores)
