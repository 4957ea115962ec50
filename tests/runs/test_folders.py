"""Outputs that cannot go where they were sent."""

from pathlib import Path

import pytest

from ding_ext.core.errors import ConfigError, RunError
from ding_ext.runs.files import write_text
from ding_ext.runs.folder import RunFolder


def test_a_link_to_nowhere_in_place_of_runs_is_refused():
    Path("runs").symlink_to("unmounted/runs")
    with pytest.raises(ConfigError, match="Cannot use runs as a folder"):
        RunFolder.fresh("name", 0)


@pytest.mark.parametrize("path", ["file/log.csv", "x" * 300 + ".csv"], ids=["below a file", "too long"])
def test_a_file_that_cannot_be_made_gives_one_message(path):
    Path("file").write_text("mine")
    with pytest.raises(RunError, match="Cannot write"):
        write_text(Path(path), "text")
