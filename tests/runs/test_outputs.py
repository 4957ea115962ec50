import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ding_ext.core.errors import ConfigError, RunError
from ding_ext.runs.files import atomic
from ding_ext.runs.outputs import check_replaceable, output, remove_if_ours
from tests.toys import ROOT

FILE = Path("out.csv")


def write(content, overwrite=False):
    with output(FILE, overwrite) as file:
        file.write(content)


def test_only_our_own_unedited_file_is_replaced_unasked():
    write(b"first")
    write(b"second")
    assert FILE.read_bytes() == b"second"
    FILE.write_bytes(b"edited")
    with pytest.raises(ConfigError, match="out.csv.*--overwrite"):
        write(b"third")
    remove_if_ours(FILE)
    assert FILE.read_bytes() == b"edited"
    write(b"third", overwrite=True)
    remove_if_ours(FILE)
    assert not list(Path().iterdir())


def test_a_file_that_appears_meanwhile_is_kept():
    with pytest.raises(ConfigError, match="--overwrite"), output(FILE, overwrite=False):
        FILE.write_text("mine")
    assert (FILE.read_text(), list(Path().iterdir())) == ("mine", [FILE])


def test_a_folder_is_never_replaced():
    FILE.mkdir()
    with pytest.raises(ConfigError, match="is not a file"):
        check_replaceable(FILE, overwrite=True)


@pytest.mark.parametrize("has_tmpfile", [True, False])
def test_writers_disturb_neither_each_other_nor_a_users_partial(has_tmpfile, monkeypatch):
    if not has_tmpfile:
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY, raising=False)  # as an old kernel reads it
    mine = Path(".out.csv.partial")
    mine.write_text("mine")
    with atomic(FILE) as first, atomic(FILE) as second:
        first.write(b"first")
        second.write(b"the second")
    with pytest.raises(RunError, match="Cannot write out.csv"), atomic(FILE) as file:
        file.write(b"half")
        raise OSError("the disk is full")
    assert {path: path.read_text() for path in Path().iterdir()} == {FILE: "first", mine: "mine"}
    assert FILE.stat().st_mode == mine.stat().st_mode


def test_a_killed_writer_leaves_nothing():
    script = """
import os, pathlib, signal
from ding_ext.runs.files import atomic
with atomic(pathlib.Path("out.csv")) as file:
    file.write(b"half")
    os.kill(os.getpid(), signal.SIGKILL)
"""
    process = subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert (process.returncode, list(Path().iterdir())) == (-signal.SIGKILL, [])
