import fcntl
import json
import os
import pty
import struct
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from ding_ext.cli import main
from ding_ext.settings import text
from tests.toys import ROOT, TINY, arguments, finish, start


@pytest.mark.slow
def test_the_main_job_prints_plain_lines_and_no_noise():
    status, out, err = finish(start(ROOT / "entry" / "serial_main.py", "-c", ROOT / "config" / "bitflip.py"))
    assert (status, err) == (0, "")
    *steps, solved, _, verdict, _, folder = out.splitlines()
    assert all(line.startswith("step ") for line in steps)
    assert solved.startswith("Solved after")
    assert verdict.startswith("It beats the baseline, random")
    run = folder.removeprefix("Run folder: ")
    status, out, err = finish(start(ROOT / "entry" / "eval_main.py", run, "--episodes", 1000, "--json"))
    assert (status, err, json.loads(out)["episodes"]) == (0, "", 1000)
    assert json.loads(out)["eval_return_mean"] >= 0.95


@pytest.mark.slow
def test_a_terminal_gets_a_bar():
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    command = [sys.executable, ROOT / "entry" / "serial_main.py", "-c", "bitflip", *arguments(TINY)]
    subprocess.run(command, stdout=terminal, stderr=terminal, check=True, timeout=120)
    shown = os.read(screen, 10**5).decode()
    assert "0%|" in shown
    assert "Finished after 400 steps" in shown
    assert "updates   " not in shown


@pytest.mark.parametrize("script", ["serial", "eval", "sweep", "report"])
def test_help_does_not_import_torch(script):
    status, out, err = finish(start("-X", "importtime", ROOT / "entry" / f"{script}_main.py", "--help"))
    assert (status, out.startswith("usage:"), "argparse" in err, "torch" in err) == (0, True, True, False)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train -c bitflip env.nbits=6", "env.nbits is not a setting. Did you mean env.n_bits?"),
        ("train -c bitflip env.n_bits=0", "env.n_bits=0: should be greater than or equal to 1."),
        ("train -c bitflip env.n_bits=six", "env.n_bits='six': should be a valid integer"),
        ("train -c bitflip env.type=bitflp", "Did you mean bitflip?"),
        (
            "train -c config/bitflp.py",
            "There is no config file or shipped config config/bitflp.py. Did you mean bitflip",
        ),
        ("train -c bitflip -o out policy.exploration=ou_process", "does not fit batched_dqn"),
        ("train -c bitflip --resume", "-o DIR"),
        ("train", "Name a config with -c"),
        ("train bitflip", "Did you mean -c bitflip?"),
        ("train --resume runs/a", "Did you mean -o runs/a?"),
        ("eval nowhere", "not a run folder"),
        ("report .", "no run folder"),
        ("sweep -c bitflip -o out --grid env.n_bits=4,0", "With env.n_bits=0: "),
        ("sweep -c bitflip -o out --seeds 4-0", "write seeds as"),
        ("sweep -c bitflip -o out --seeds 0-999999999", "limit is 10,000"),
        ("sweep -c bitflip -o out --seeds 0-9999 --grid env.n_bits=4,5", "limit is 10,000"),
    ],
)
def test_a_mistake_exits_2_with_one_message_and_no_folder(command, message, capsys):
    assert main(command.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert not list(Path().iterdir())


@pytest.mark.parametrize("mistake", ["-c bitflp", "-c bitflip max_env_step=many"])
def test_a_mistake_in_the_file_or_the_runs_settings_is_found_before_torch_is_imported(mistake):
    status, _, err = finish(start("-X", "importtime", ROOT / "entry" / "serial_main.py", *mistake.split()))
    assert (status, "error: " in err, "torch" in err) == (2, True, False)


def test_overrides_stand_anywhere_among_the_flags(capsys):
    assert (
        main(["train", "env.n_bits=7", "-c", "bitflip", "max_env_step=1e3", "-s", "3", "--print-config", "threads=2"])
        == 0
    )
    config = text.parse(capsys.readouterr().out, "")
    assert (config["env"]["n_bits"], config["max_env_step"], config["seed"], config["threads"]) == (7, 1000, 3, 2)
    assert not list(Path().iterdir())


def test_a_resume_with_nothing_to_do_says_how_to_go_on(capsys):
    assert main(["train", "-c", "bitflip", "-o", "r", *arguments(TINY)]) == 0
    assert main(["train", "--resume", "-o", "r", "max_env_step=480"]) == 0
    assert "nothing was trained" not in capsys.readouterr().out
    assert main(["train", "--resume", "-o", "r"]) == 0
    assert "nothing was trained. To go on, raise max_env_step" in capsys.readouterr().out


@pytest.mark.slow
def test_a_reader_that_leaves_costs_neither_the_run_nor_a_traceback():
    process = start(ROOT / "entry" / "serial_main.py", "-c", "bitflip", "-o", "r", *arguments(TINY))
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 1)
    assert json.loads(Path("r/result.json").read_text())["status"] == "finished"


def test_list(capsys):
    assert main(["list"]) == 0
    assert {"RecSim-v1", "batched_dqn,", "ou_process", "bitflip_50"} <= set(capsys.readouterr().out.split())


@pytest.mark.slow
def test_a_plain_run_imports_none_of_the_slow_libraries_that_it_does_not_use():
    slow = "{'scipy.signal', 'scipy.stats', 'optuna', 'onnx', 'torch._dynamo'}"
    status, out, err = finish(start("-c", f"import sys, ding_ext.api; print({slow} & set(sys.modules))"))
    assert (status, out) == (0, "set()\n"), err
