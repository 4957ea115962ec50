"""format_1/ holds a run folder of each learner and optimiser. They must keep opening, so never write them again."""

import shutil
from pathlib import Path

import pytest

import ding_ext
from ding_ext.runs.folder import RunFolder
from ding_ext.studies.report import write_report
from tests.toys import metrics


@pytest.mark.parametrize("learner", ["dqn", "ppo", "td3", "slateq", "muon"])
def test_a_stored_run_evaluates_resumes_and_reports(learner, tmp_path):
    run = shutil.copytree(Path(__file__).parent / "format_1" / learner, tmp_path / "runs" / learner)
    stored, lines = RunFolder(run).read_result(), metrics(run)
    assert ding_ext.evaluate(run, episodes=2).episodes == 2
    assert write_report(run.parent)[0].iqm == stored["eval_return_mean"]
    resumed = ding_ext.train(overrides={"max_env_step": 2 * stored["env_steps"]}, output_dir=run, resume=True)
    assert resumed.updates > stored["updates"] > 0
    assert metrics(run)[: len(lines)] == lines
