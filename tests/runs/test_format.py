"""Each format_N/ holds runs written by a release. They must keep opening, so never write them again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from ding_ext.runs.folder import RunFolder
from ding_ext.studies.report import write_report
from tests.runs.stored import outputs
from tests.toys import metrics

RUNS = sorted(Path(__file__).parent.glob("format_*/*"))


@pytest.mark.parametrize("stored", RUNS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_run_acts_and_resumes_as_it_did_in_its_release(stored, tmp_path):
    found, expected = outputs(stored, tmp_path / "run"), np.load(stored / "expected.npz")
    assert list(found) == list(expected)
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-5, atol=1e-5, err_msg=name)
    assert metrics("run")[: len(metrics(stored))] == metrics(stored)


@pytest.mark.slow
def test_stored_runs_are_reported_with_their_scores():
    for stored in RUNS:
        shutil.copytree(stored, Path("runs", stored.parent.name, stored.name))
    scores = [RunFolder(stored).read_result()["eval_return_mean"] for stored in RUNS]
    assert sorted(row.iqm for row in write_report(Path("runs"))) == sorted(scores)
