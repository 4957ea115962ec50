import os
import signal
from pathlib import Path

import pytest

import ding_ext
from ding_ext.cli import main
from ding_ext.core.errors import ConfigError, Interrupted
from ding_ext.di_engine.pipeline import LOG_FOLDER
from ding_ext.runs.folder import RunFolder
from ding_ext.settings.loading import read_tree
from ding_ext.settings.overrides import get, parse_overrides
from ding_ext.studies.plan import parse_grid, parse_seeds, plan_jobs
from ding_ext.studies.report import write_report
from ding_ext.studies.sweep import is_missing, sweep
from ding_ext.studies.work import record_failure
from ding_ext.studies.workers import open_workers
from tests.toys import ROOT, TINY, arguments, finish, same_weights, start, toy_config, wait_for, weights


def test_seeds_and_grids_as_typed():
    assert parse_seeds("3, 0-2,2") == [3, 0, 1, 2]
    grid = parse_grid(["a=1e-3,none,mod:Class", "b=[8,8],[16]"])
    assert grid == {"a": [0.001, None, "mod:Class"], "b": [[8, 8], [16]]}


def test_run_folders_stay_below_the_sweeps_and_apart():
    names = [job.name for job in plan_jobs("bitflip", {}, {"exp_name": ["../x", "..\\x", "x"]}, [0])]
    assert len(set(names)) == 3
    assert all(len(Path(name).parts) == 2 and name.startswith("exp_name=") for name in names)


def test_a_folder_is_named_by_a_numbers_value_and_by_text_as_typed():
    grid = parse_grid(["exp_name=1.1,1.10", "policy.learn.learning_rate=1e-3"])
    assert {job.name: job.config["exp_name"] for job in plan_jobs("bitflip", TINY, grid, [0])} == {
        f"exp_name={name},policy.learn.learning_rate=0.001/seed_0": name for name in ("1.1", "1.10")
    }


@pytest.mark.parametrize(
    ("fixed", "grid", "key", "expected"),
    [
        ("policy.exploration.path=ucb", "policy.exploration=e_greedy,greedy", "exploration.path", "EGreedy Greedy"),
        ("policy.exploration={path: ucb, lamb: 1}", "policy.exploration.path=greedy", "exploration.path", "Greedy"),
        ("policy={nstep: 5}", "policy.nstep=1,2", "nstep", "1 2"),
        ("policy.model={activation: tanh}", "policy.model={dueling: false}", "model.activation", "tanh"),
        ("policy.her.probability=0.5", "policy.her=None", "her", "None"),
    ],
)
def test_the_grid_wins_over_an_override_and_keeps_the_rest(fixed, grid, key, expected):
    jobs = plan_jobs("bitflip", TINY | parse_overrides([fixed]), parse_grid([grid]), [0])
    assert [str(get(job.config["policy"], key)).rpartition(":")[2] for job in jobs] == expected.split()


@pytest.mark.slow
def test_a_sweep_takes_an_env_by_name(in_process, undrawn):
    assert main(["sweep", "--env", "CartPole-v1", "-o", "s", "--seeds", "3", "max_env_step=64"]) == 0
    config = read_tree(RunFolder("s/seed_3").config)
    assert (config["env"]["env_id"], config["seed"]) == ("CartPole-v1", 3)
    assert RunFolder("s/seed_3").read_result()["status"] == "finished"


def test_two_keys_of_a_grid_may_not_collide():
    with pytest.raises(ConfigError, match="policy.exploration.path undoes policy.exploration"):
        plan_jobs("bitflip", {}, {"policy.exploration": ["greedy"], "policy.exploration.path": ["ucb"]}, [0])


@pytest.mark.slow
def test_runs_are_ordinary_runs_and_only_the_missing_ones_run_again(capsys, request):
    command = ["sweep", "-c", "bitflip", "-o", "s", "--grid", "policy.exploration=e_greedy,ucb", *arguments(TINY)]
    assert main([*command, "--seeds", "0"]) == 0
    request.getfixturevalue("in_process"), request.getfixturevalue("undrawn")
    stamp = Path("s/policy.exploration=ucb/seed_0/result.json").stat().st_mtime_ns
    assert main([*command, "--seeds", "0-1", "--workers", "1"]) == 0
    assert Path("s/policy.exploration=ucb/seed_0/result.json").stat().st_mtime_ns == stamp
    assert capsys.readouterr().out.count(": finished") == 4
    assert {"report.html", "summary.csv", "curves.png"} <= {path.name for path in Path("s").iterdir()}
    ding_ext.train("bitflip", TINY | {"policy.exploration": "ucb"}, "alone")
    assert same_weights(weights("alone"), weights("s/policy.exploration=ucb/seed_0"))
    assert main([*command, "env.n_bits=5"]) == 2
    assert main([*command, "max_env_step=100"]) == 2
    Path("s/policy.exploration=ucb/seed_0/result.json").write_text("{")
    assert main([*command, "--seeds", "0", "max_env_step=480", "--workers", "1"]) == 1
    assert RunFolder("s/policy.exploration=e_greedy/seed_0").read_result()["env_steps"] == 480
    assert "If you delete it" in capsys.readouterr().err


@pytest.mark.slow
def test_a_run_that_raises_or_kills_its_worker_does_not_stop_the_rest(undrawn):
    config = toy_config({"type": "toy", "at": 8}, {"type": "random"}, 40)
    failures = sweep(plan_jobs(config, {}, {"env.fault": ["die", "raise", "harmless"]}, [0]), Path("s"), workers=1)
    assert list(failures) == ["env.fault=die/seed_0", "env.fault=raise/seed_0"]
    assert "exit status 3" in failures["env.fault=die/seed_0"]
    assert [row.failed for row in write_report(Path("s"))] == [1, 0, 1]  # die, harmless, raise


def test_a_request_to_terminate_is_an_interruption_too():
    with pytest.raises(Interrupted), open_workers(Path("s"), 1, plan_jobs("bitflip", TINY, {}, [0])[0].config, None):
        signal.raise_signal(signal.SIGTERM)


@pytest.mark.slow
def test_an_interrupted_sweep_saves_its_run_and_goes_on_from_there(in_process, undrawn):
    command = ["-c", "bitflip", "-o", "s", "--seeds", "0", *arguments(TINY)]
    process, job = start(ROOT / "entry" / "sweep_main.py", *command, "max_env_step=1e9"), RunFolder("s/seed_0")
    wait_for(lambda: process.poll() is not None or job.read_metrics())
    os.killpg(process.pid, signal.SIGINT)
    status, _, err = finish(process)
    assert (status, err) == (130, "Interrupted. The same command again finishes what is missing.\n")
    saved, lines = job.read_result(), job.read_metrics()
    assert saved["status"] == "interrupted"
    assert main(["sweep", *command, f"max_env_step={saved['env_steps'] + 80}"]) == 0
    assert job.read_metrics()[: len(lines)] == lines


def test_a_run_from_before_a_setting_existed_still_counts():
    (job,) = plan_jobs("bitflip", TINY, {}, [0])
    folder = RunFolder(ding_ext.train(job.config, output_dir="s/seed_0").run_dir)
    stamp, lines = folder.result.stat().st_mtime_ns, folder.config.read_text().splitlines(keepends=True)
    lines.remove("  nstep: 1\n")
    folder.config.write_text("".join(lines))
    assert sweep([job], Path("s")) == {}
    assert folder.result.stat().st_mtime_ns == stamp


def test_a_users_file_is_refused_before_anything_runs(capsys):
    Path("s").mkdir()
    Path("s/summary.csv").write_text("mine")
    assert main(["sweep", "-c", "bitflip", "-o", "s", *arguments(TINY)]) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert [path.name for path in Path("s").iterdir()] == ["summary.csv"]


def test_a_run_that_starts_again_deletes_no_file_of_the_users():
    job = plan_jobs("bitflip", TINY, {}, [0])[0]._replace(resumable=False)  # as with DI-engine's algorithms
    record_failure(job, Path("s/seed_0"), "it broke")
    Path("s/seed_0", LOG_FOLDER).mkdir()
    assert is_missing(job, Path("s"))
    Path("s/seed_0/notes.txt").write_text("mine")
    with pytest.raises(ConfigError, match="would delete notes.txt"):
        sweep([job], Path("s"))


def test_a_sweep_does_not_go_into_a_run(tiny_run):
    with pytest.raises(ConfigError, match="holds a single run"):
        sweep(plan_jobs("bitflip", {}, {}, [0]), tiny_run)
