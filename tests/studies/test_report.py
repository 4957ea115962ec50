import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from ding_ext.runs.folder import RunFolder
from ding_ext.settings import text
from ding_ext.studies.curves import aligned_curves
from ding_ext.studies.report import write_report
from ding_ext.studies.statistics import bootstrap_interval, chance_to_beat, interquartile_mean
from ding_ext.studies.variants import read_runs


def store(name, config, status, score=None, steps=100):
    folder = RunFolder(name)
    folder.path.mkdir(parents=True)
    folder.config.write_text(text.dump({"env": {"type": "toy"}} | config))
    rows = [{"env_steps": x, "train_seconds": x / 10, "eval_return_mean": y} for x, y in ((10, 0), (steps, score))]
    folder.metrics.write_text("" if score is None else "".join(json.dumps(row) + "\n" for row in rows))
    if status:
        folder.write_result(status, eval_return_mean=score, env_steps=steps, train_seconds=steps / 10)


def summary():
    with Path("summary.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_statistics_against_scipy():
    a, b = np.random.default_rng(0).normal(size=(2, 41)).round(1)
    assert interquartile_mean(a) == pytest.approx(stats.trim_mean(a, 0.25))
    assert chance_to_beat(a, b) == pytest.approx(stats.mannwhitneyu(a, b).statistic / 41**2)
    theirs = stats.bootstrap((a,), lambda x, axis: stats.trim_mean(x, 0.25, axis), method="percentile", random_state=0)
    assert bootstrap_interval(a, interquartile_mean) == pytest.approx(theirs.confidence_interval, abs=0.04)


def test_failed_and_unsolved_runs_count():
    ucb = {"policy": {"exploration": {"path": "ding_ext.exploration:UCB", "lamb": 1}}}
    other = {"policy": {"exploration": {"path": "ding_ext.exploration:Greedy"}}}
    for seed, run in enumerate([("solved", 100, 20), ("solved", 6, 40), ("solved", 4, 60), ("finished", 0)]):
        store(f"a/{seed}", ucb | {"seed": seed}, *run)
    for seed, run in enumerate([("solved", 4, 20), ("failed",), (None,)]):
        store(f"deep/er/{seed}", other | {"seed": seed}, *run)
    write_report(Path())
    first, second = summary()
    # The middle scores are 4 and 6; the steps are 20, 40, 60 and never.
    # Of 12 pairs, 8 are against runs with no score, and against the 4 two win and one ties.
    expected = {"variant": "policy.exploration=ucb", "iqm": "5.0", "solved_share": "0.75", "steps_to_solve": "50.0"}
    assert first | expected | {"seconds_to_solve": "5.0", "beats_best_other": str(10.5 / 12)} == first
    assert second | {"runs": "3", "failed": "2", "iqm": "4.0", "iqm_low": "", "steps_to_solve": ""} == second
    page = Path("report.html").read_text()
    assert all(word in page for word in ("deep/er/1", "failed", "unfinished", "data:image/png;base64,"))
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")


def test_a_stopped_run_keeps_its_last_value():
    store("a", {}, "solved", 1, steps=20)
    store("b", {}, "finished", 2, steps=110)
    grid, values = aligned_curves(read_runs(Path()), "env_steps")
    assert (grid[[0, -1]].tolist(), values[[0, -1]].tolist()) == ([10, 110], [[0, 0], [1, 2]])


def test_names_stay_text_and_a_damaged_run_is_shown():
    name = "=1+1<script>$\\broken{$"
    store("<b>run", {"exp_name": name}, "finished", 1)
    store("damaged", {"exp_name": name}, "finished", 1)
    Path("damaged/result.json").write_text("{")
    write_report(Path())
    assert [(row["variant"], row["failed"]) for row in summary()] == [(f"'{name}", "1")]
    page = Path("report.html").read_text()
    assert ("<script>" in page, "<b>" in page, "&lt;script&gt;" in page, "is damaged" in page) == (
        False,
        False,
        True,
        True,
    )


def test_a_torn_curve_keeps_its_score_and_a_strangers_run_stands_apart():
    store("torn", {"exp_name": "mine"}, "finished", 3)
    Path("torn/metrics.jsonl").write_text('{"step": 1}')
    Path("theirs").mkdir()
    Path("theirs/config.yaml").write_text("lr: 1")
    Path("theirs/metrics.jsonl").write_text('{"step": 1, "loss": 2}')
    assert [(row.variant, row.iqm, row.failed) for row in write_report(Path())] == [
        ("toy", 3, 0),
        ("unreadable", None, 1),
    ]


def test_variants_are_named_and_compared_within_their_task():
    store("a", {"env": {"type": "dm", "bsuite_id": "catch/0"}, "policy": {"type": "x", "own": 1}}, "finished", 1)
    store("b", {"env": {"type": "dm", "bsuite_id": "catch/0"}, "policy": {"type": "x", "own": 2}}, "finished", 2)
    store("c", {"env": {"type": "dm", "bsuite_id": "catch/0"}, "policy": {"type": "y"}}, "finished", 0)
    store("d", {"env": {"type": "dm", "bsuite_id": "cartpole/0"}, "policy": {"type": "x"}}, "finished", 500)
    assert [(row.variant, row.beats_best_other) for row in write_report(Path())] == [
        ("dm cartpole", None),
        ("dm catch: policy.type=x, policy.own=2", 1),
        ("dm catch: policy.type=x, policy.own=1", 0),
        ("dm catch: policy.type=y", 0),
    ]


def test_a_name_does_not_set_a_variant_apart():
    store("a", {"exp_name": "dqn_seed0", "seed": 0}, "finished", 1)
    store("b", {"exp_name": "dqn_seed1", "seed": 1}, "finished", 2)
    assert [(row.runs, row.iqm) for row in write_report(Path())] == [(2, 1.5)]
