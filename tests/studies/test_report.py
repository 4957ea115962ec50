import csv
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from ding_ext.cli import main
from ding_ext.core.errors import ConfigError
from ding_ext.runs.folder import RunFolder
from ding_ext.settings import text
from ding_ext.sources import resolve
from ding_ext.studies.curves import make_curve
from ding_ext.studies.reading import RETURN, read_runs
from ding_ext.studies.report import write_report
from ding_ext.studies.summary import aggregate, ranked, summarise
from ding_ext.studies.variants import find_variants
from tests.toys import ROOT


def store(name, config, status="finished", score=None, steps=100, **more):
    folder = RunFolder(name)
    folder.path.mkdir(parents=True)
    folder.config.write_text(text.dump({"env": {"type": "toy"}} | config))
    rows = [{"env_steps": x, "train_seconds": x / 10, RETURN: y, **more} for x, y in ((10, 0), (steps, score))]
    folder.metrics.write_text("" if score is None else "".join(json.dumps(row) + "\n" for row in rows))
    if status:
        result = {"format": 1, "status": status, RETURN: score, "env_steps": steps, "train_seconds": steps / 10}
        folder.result.write_text(json.dumps(result | more))


def store_seeds(name, config, scores, **more):
    for seed, score in enumerate(scores):
        store(f"{name}/{seed}", config | {"seed": seed}, score=score, **more)


def summaries(labels=None):
    problems = ranked(find_variants(read_runs(Path()), labels))
    return [summarise(variant, ranking) for ranking in problems.values() for variant in ranking]


def summary_csv():
    with Path("summary.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def svg_texts(path):
    return [element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.slow
def test_failed_and_unsolved_runs_count():
    ucb = {"policy": {"exploration": {"path": "ding_ext.exploration:UCB", "lamb": 1}}}
    other = {"policy": {"exploration": {"path": "ding_ext.exploration:Greedy"}}}
    for seed, run in enumerate([("solved", 100, 20), ("solved", 6, 40), ("solved", 4, 60), ("finished", 0)]):
        store(f"a/{seed}", ucb | {"seed": seed}, *run)
    for seed, run in enumerate([("solved", 4, 20), ("failed",), (None,)]):
        store(f"deep/er/{seed}", other | {"seed": seed}, *run)
    write_report(Path())
    first, second = summary_csv()
    # The middle scores are 4 and 6; the steps are 20, 40, 60 and never.
    # Of 12 pairs, 8 are against runs with no score, and against the 4 two win and one ties.
    expected = {"variant": "policy.exploration=ucb", "iqm": "5.0", "solved_share": "0.75", "steps_to_solve": "50.0"}
    assert first | expected | {"seconds_to_solve": "5.0", "beats_best_other": str(10.5 / 12)} == first
    assert second | {"runs": "3", "failed": "2", "iqm": "4.0", "iqm_low": "", "steps_to_solve": ""} == second
    low, high = float(first["iqm_low"]), float(first["iqm_high"])
    page = Path("report.html").read_text()
    assert all(word in page for word in ("deep/er/1", "failed", "unfinished", "3 of 4", "data:image/svg+xml"))
    assert [Path(f"curves.{kind}").read_bytes()[1:4] for kind in ("png", "pdf")] == [b"PNG", b"PDF"]
    assert f"{{ucb}} & 4 & $5$ [${low:.4g}$, ${high:.4g}$] & 3/4 & $50$" in Path("summary.tex").read_text()


def test_runs_that_repeat_a_seed_narrow_nothing():
    def results():
        variant, _ = ranked(find_variants(read_runs(Path())))["toy"]
        row, curve = summaries()[0], make_curve(variant, "env_steps", RETURN)
        return row.iqm_low, row.iqm_high, row.beats_best_other, np.array(curve.band).tolist()

    store_seeds("ours", {"max_env_step": 9}, [1, 5])
    store_seeds("theirs", {}, [0, 1, 2])
    before = results()
    shutil.copytree("ours", "again")
    assert results() == before
    assert (summaries()[0].runs, summaries()[0].beats_best_other) == (4, None)


@pytest.mark.parametrize(("factory", "title"), [(None, "interest_evolution"), ("shop:make", "shop:make")])
def test_a_problem_is_named_by_what_picks_its_task(factory, title):
    store("run", {"env": {"type": "RecSim-v1", "scenario": "interest_evolution", "factory": factory}}, score=1)
    assert summaries()[0].problem == f"RecSim-v1 {title}"


def test_a_stopped_run_keeps_its_last_value():
    store("a", {}, "solved", 1, steps=20)
    store("b", {}, "finished", 2, steps=110)
    curve = make_curve(*find_variants(read_runs(Path())), "env_steps", RETURN)
    assert (curve.x[[0, -1]].tolist(), curve.seeds[[0, -1]].tolist()) == ([10, 110], [[0, 0], [1, 2]])


@pytest.mark.slow
def test_names_stay_text_and_a_damaged_run_is_shown():
    name = "=1+1<script>$\\broken{$_%\a"
    store("<b>run", {"exp_name": name}, "finished", 1)
    store("damaged", {"exp_name": name}, "finished", 1)
    Path("damaged/result.json").write_text("{")
    write_report(Path())
    assert [(row["variant"], row["failed"]) for row in summary_csv()] == [(f"'{name}", "1")]
    page = Path("report.html").read_text()
    assert [word in page for word in ("<script>", "<b>", "&lt;script&gt;", "is damaged")] == [False, False, True, True]
    assert name[:-1] in svg_texts("curves.svg")
    escaped = r"{=1+1\textless{}script\textgreater{}\$\textbackslash{}broken\{\$\_\% }"
    assert escaped in Path("summary.tex").read_text()


def test_a_torn_curve_keeps_its_score_and_a_strangers_run_stands_apart():
    store("torn", {"exp_name": "mine"}, "finished", 3)
    Path("torn/metrics.jsonl").write_text('{"step": 1}')
    Path("theirs").mkdir()
    Path("theirs/config.yaml").write_text("lr: 1")
    Path("theirs/metrics.jsonl").write_text('{"step": 1, "loss": 2}')
    assert [(row.variant, row.iqm, row.failed) for row in summaries()] == [("toy", 3, 0), ("unreadable", None, 1)]


def test_variants_are_named_and_compared_within_their_problem():
    catch = {"type": "dm", "bsuite_id": "catch/0"}
    store_seeds("a", {"env": catch, "policy": {"type": "x", "own": 1}}, [1] * 3)
    store_seeds("b", {"env": catch, "policy": {"type": "x", "own": 2}}, [2] * 3)
    store_seeds("c", {"env": catch, "policy": {"type": "y"}}, [0] * 3)
    store_seeds("d", {"env": catch | {"bsuite_id": "catch/19"}, "policy": {"type": "x"}}, [500] * 3)
    assert [(row.variant, row.label, row.beats_best_other) for row in summaries()] == [
        ("dm catch/0: policy.type=x, policy.own=2", "x, own=2", 1),
        ("dm catch/0: policy.type=x, policy.own=1", "x, own=1", 0),
        ("dm catch/0: policy.type=y", "y", 0),
        ("dm catch/19", "x", None),
    ]


def test_any_setting_of_the_env_makes_another_problem_but_its_presentation_does_not():
    env = {"type": "recsim", "num_candidates": 10}
    store("a", {"env": env, "policy": {"type": "slateq"}}, score=2)
    store("b", {"env": env | {"convert_to_discrete_action_space": True}, "policy": {"type": "dqn"}}, score=1)
    store("c", {"env": env | {"num_candidates": 1000}, "policy": {"type": "random"}}, score=3)
    small, large = (f"recsim interest_evolution (num_candidates={count})" for count in (10, 1000))
    assert [row.problem for row in summaries()] == [small, small, large]
    assert [row.problem for row in summaries({"env.num_candidates=10": "Small"})] == ["Small", "Small", large]


@pytest.mark.parametrize(
    "evaluation",
    [
        {"max_eval_steps": 7},
        {"n_evaluator_episode": 7},
        {"evaluator_env_num": 7},
        {"judged_by": "success"},
        {"stop_value": 7},
    ],
)
def test_an_evaluation_setting_makes_no_other_problem(evaluation):
    store("a", {}, score=1)
    store("b", {"env": {"type": "toy"} | evaluation}, score=1)
    assert [row.problem for row in summaries()] == ["toy", "toy"]


@pytest.mark.parametrize("name", ["format_1/dqn", "format_1/ppo", "format_1/slateq", "format_2/td3"])
def test_a_stored_run_shares_its_problem_with_a_new_one(name):
    shutil.copytree(ROOT / "tests" / "runs" / name, "old")
    store("new", resolve("old/config.yaml").config, score=1)
    assert {row.problem for row in summaries()} == {find_variants(read_runs(Path("old")))[0].problem}


def test_a_missing_setting_has_its_default():
    store("old", {"seed": 0, "env": {"type": "recsim"}}, score=1)
    store("new", {"seed": 1, "env": {"type": "recsim", "resample_documents": True, "stop_margin": 0.0}}, score=1)
    assert [row.runs for row in summaries()] == [2]


def test_a_label_shows_every_difference_but_a_strategys_own_defaults():
    def policy(strategy, final_value, **more):
        schedule = {"type": "linear", "final_value": final_value}
        return {"exploration": {"path": f"ding_ext.exploration:{strategy}", "epsilon_schedule": schedule}, **more}

    store("a", {"max_env_step": 10, "policy": policy("UCB", 0.01, her=None)}, score=2)
    store("b", {"max_env_step": 99, "policy": policy("EGreedy", 0.7, her={"strategy": "final"})}, score=1)
    assert [row.label for row in summaries()] == [
        "ucb, max_env_step=10, her=None",
        "e_greedy, max_env_step=99, strategy=final, final_value=0.7",
    ]


def test_a_name_or_a_setting_that_came_later_does_not_set_a_variant_apart():
    store("a", {"exp_name": "dqn_seed0", "seed": 0}, score=1)
    store("b", {"exp_name": "dqn_seed1", "seed": 1, "env": {"type": "toy", "wrappers": []}}, score=2)
    assert [(row.runs, row.iqm) for row in summaries()] == [(2, 1.5)]


def test_a_users_labels_never_merge_two_variants():
    for name, (kind, rate) in enumerate([("x", 0.001), ("x", 0.01), ("y", 0.001)]):
        store(str(name), {"policy": {"type": kind, "rate": rate}}, score=-name)
    rows = summaries({"policy.type=x": "Ours", "env.type=toy": "Toy task"})
    assert [row.label for row in rows] == ["Ours (rate=0.001)", "Ours (rate=0.01)", "y, rate=0.001"]
    assert {row.problem for row in rows} == {"Toy task"}
    assert summaries({"policy.rate=1e-2": "Fast"})[1].label == "Fast"
    with pytest.raises(ConfigError, match="--label policy.type=z: no run"):
        summaries({"policy.type=z": "Theirs"})


def store_two_problems():
    scores = {"small": {"x": [1, 1], "y": [0.5, None], "z": [1, 1]}, "large": {"x": [50, 50], "y": [100, 100]}}
    for env, learners in scores.items():
        for kind, values in learners.items():
            for seed, score in enumerate(values):
                config = {"seed": seed, "env": {"type": env}, "policy": {"type": kind}}
                status = "failed" if score is None else "finished"
                store(f"{env}/{kind}/{seed}", config, status, score, eval_success=0.25)


def test_the_aggregate_weighs_problems_equally_and_counts_a_failure_as_the_worst():
    store_two_problems()
    # Every curve starts at 0. x has 1 and 0.5; y has the mean of 0.5 and a failure, and 1. z is not everywhere.
    overall = aggregate(list(ranked(find_variants(read_runs(Path()))).values()))
    # y's margin on the first is 12.706 standard errors of 0.25, and halves in the mean.
    assert overall == {"x": (0.75, 0.75, 0.75), "y": pytest.approx((0.625, 0.625 - 1.588, 0.625 + 1.588), abs=1e-3)}


@pytest.mark.slow
def test_the_command_draws_any_metric_and_says_nothing_of_solving_without_a_stop_value(capsys):
    store_two_problems()
    labels = "--label", "policy.type=x", "_Ours", "--label", "success", "Success rate"
    assert main(["report", ".", "--y", "success", "--x", "seconds", *labels]) == 0
    texts = svg_texts("curves.svg")
    assert {"Success rate", "training seconds", "_Ours", "small", "large"} <= set(texts)
    assert "env steps" not in texts
    assert "_Ours" in svg_texts("aggregate.svg")
    assert r"{\_Ours} & 2 & $50$ [$50$, $50$] & $0.25$ [$0.25$, $0.25$] \\" in Path("summary.tex").read_text()
    assert {(row["solved"], row["solved_share"]) for row in summary_csv()} == {("", "")}
    assert "solved" not in (capsys.readouterr().out + Path("report.html").read_text()).lower()
    assert main(["report", ".", "--y", "eval_sucess"]) == 2
    assert "Did you mean eval_success" in capsys.readouterr().err


def test_estimates_from_a_log_are_marked_and_never_ranked_against_returns(undrawn):
    store_seeds("played", {"policy": {"type": "x"}}, [1, 2, 3])
    write_report(Path())
    assert "from a log" not in Path("report.html").read_text() + Path("summary.tex").read_text()
    store_seeds("logged", {"policy": {"type": "x"}}, [9, 9, 9], estimated=True)
    write_report(Path())
    assert [(row["problem"], row["iqm"], row["estimated"], row["beats_best_other"]) for row in summary_csv()] == [
        ("toy", "2.0", "False", ""),
        ("toy (estimated from a log)", "9.0", "True", ""),
    ]
    assert "$9$ [$9$, $9$] (estimate)" in Path("summary.tex").read_text()
    assert "estimates from a log" in Path("report.html").read_text()
    assert not Path("aggregate.png").exists()


def test_a_run_with_no_return_has_not_failed(undrawn, capsys):
    store_seeds("endless", {}, [None] * 3, eval_reward_per_step=0.5)
    for folder in Path("endless").iterdir():
        row = {"env_steps": 9, "train_seconds": 1, RETURN: None, "eval_reward_per_step": 0.25}
        RunFolder(folder).metrics.write_text(json.dumps(row))
    assert main(["report", "."]) == 0
    assert "no return" in capsys.readouterr().out
    assert "3 & no return & $0.5$ [$0.5$, $0.5$]" in Path("summary.tex").read_text()
    assert "no return in 3 of 3" in Path("report.html").read_text()
    assert 'bad"' not in Path("report.html").read_text()
    store_seeds("ending", {"max_env_step": 9}, [1, 2, 3])
    write_report(Path())
    rows = [(row["iqm"], row["failed"], row["no_return"], row["beats_best_other"]) for row in summary_csv()]
    assert rows == [("2.0", "0", "0", ""), ("", "0", "3", "")]


def test_a_report_replaces_and_deletes_only_its_own_files(undrawn, capsys):
    store_two_problems()
    Path("summary.tex").write_text("mine")
    assert main(["report", "."]) == 2
    assert "summary.tex was not written by ding_ext" in capsys.readouterr().err
    assert [path.name for path in Path().iterdir() if path.is_file()] == ["summary.tex"]
    assert [main(["report", ".", "--overwrite"]), main(["report", "."])] == [0, 0]
    Path("aggregate.svg").write_text("retouched")
    shutil.rmtree("large")
    write_report(Path())
    assert {path.name: path.read_text() for path in Path().glob("aggregate.*")} == {"aggregate.svg": "retouched"}
