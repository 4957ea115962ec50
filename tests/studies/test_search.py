import csv
import json
import math
import os
import signal
from pathlib import Path

import pytest

from ding_ext.cli import main
from ding_ext.core.errors import ConfigError, Notice, RunError
from ding_ext.runs.folder import RunFolder
from ding_ext.settings.loading import read_tree
from ding_ext.settings.overrides import differences
from ding_ext.sources import resolve
from ding_ext.studies import work
from ding_ext.studies.reading import RETURN, Run
from ding_ext.studies.record import Record, Trial
from ding_ext.studies.search import Effort, search
from ding_ext.studies.space import Choices, Span, parse_range, propose
from ding_ext.studies.stopping import MedianRule
from tests.toys import ROOT, TINY, arguments, finish, start, toy_config, wait_for

RATE = "policy.learn.learning_rate"


def scripted(monkeypatch, score, metric=RETURN):
    """Replaces training by `score(config)`."""

    def train(config, output_dir, **_):
        value = score(config)
        folder = RunFolder(output_dir)
        work.write_text(folder.config, work.text.dump(config))
        result = {"format": 1, "status": "finished", "env_steps": 400, metric: value, "eval_success": 1 / (1 + value)}
        folder.result.write_text(json.dumps(result))

    monkeypatch.setattr(work.api, "train", train)


def test_ranges_as_typed():
    assert parse_range("k", "log:1e-4..1e-2", 0.1) == Span(1e-4, 1e-2, log=True, whole=False)
    assert parse_range("k", "-1..5", 3) == Span(-1, 5, log=False, whole=True)
    assert not parse_range("k", "0..1", 0.5).whole
    assert parse_range("k", "[8, 8],[16],None", None) == Choices([[8, 8], [16], None])
    for bad in "1..", "2..1", "log:0..1", "log:1,2", "a..b", "1..2..3", "1...2", "0...inf":
        with pytest.raises(ConfigError, match="--space k="):
            parse_range("k", bad, None)


@pytest.mark.slow
def test_proposals_stay_in_range_and_close_in_on_the_best():
    space = {"rate": parse_range("rate", "log:1e-6..1", 0.1), "size": parse_range("size", "[8],[16]", None)}
    tried = []
    for seed in range(30):
        tried.append(propose(space, sorted(tried, key=lambda each: abs(math.log10(each["rate"]) + 2)), tried, seed))
    assert all(1e-6 <= each["rate"] <= 1 and each["size"] in ([8], [16]) for each in tried)
    # By chance, a third would lie within one decade of 1e-2.
    assert sum(1e-3 < each["rate"] < 1e-1 for each in tried[-15:]) >= 10


@pytest.mark.parametrize("ranges", [{"a": "[8],[8],[16]", "b": "1..5"}, {"a": "log:1..10"}])
def test_every_point_is_tried_once_even_while_others_run(ranges):
    space, taken = {key: parse_range(key, typed, None) for key, typed in ranges.items()}, []
    for seed in range(10):
        taken.append(propose(space, taken[:-1], taken, seed))  # the latest has not ended
    assert len({json.dumps(point) for point in taken} - {"null"}) == 10
    assert propose(space, taken, taken, 10) is None


def test_a_float_that_was_tried_is_not_tried_again():
    space = {"a": parse_range("a", "log:0.1..0.9", None)}
    first = propose(space, [], [], 0)
    assert 0.1 <= propose(space, [], [first], 0)["a"] != first["a"]


def rows(*returns):
    return [{"env_steps": 10 * (index + 1), RETURN: value} for index, value in enumerate(returns)]


def test_a_trials_best_is_held_against_the_median_of_running_averages():
    curves = (0, 0, 0, 0, 0), (1, 5, 3, 3, 3), (2, 2, 8, 8, 10), (4, 10)
    runs = [Run("", {}, {}, rows(*curve)) for curve in curves]
    assert MedianRule.set_by(runs[:3], RETURN, None) is None
    # Step 10 is within the first quarter. Then the averages are (0, 3, 2, 7), (0, 3, 4, 7), (0, 3, 5, 7), (0, 3, 6, 7).
    rule = MedianRule.set_by(runs, RETURN, None)
    assert rule == (RETURN, [20, 30, 40, 50], [2.5, 3.5, 4, 4.5])
    stopped = [rule.stops(rows(*curve)) for curve in [(0,), (0, 2), (0, 2.5), (4, 0, 0), (None, None)]]
    assert stopped == [False, True, False, False, False]
    assert MedianRule.set_by(runs, RETURN, 3).medians == [2.5, 3, 3, 3]


def test_fresh_seeds_pick_the_winner_and_failures_do_not_end_the_search(in_process, monkeypatch):
    def score(config):
        nstep, is_fresh = config["policy"]["nstep"], config["seed"] >= 1000
        if nstep == 4:
            raise RunError("the simulator broke")
        return {1: 0, 2: 1 if is_fresh else 9, 3: 5}[nstep]  # 2 is lucky in the trials

    scripted(monkeypatch, score)
    begin = resolve("bitflip", TINY)
    record = search(begin, {"policy.nstep": "2,3,4"}, Path("s"), Effort(trials=8, finalists=3, repeats=2))
    outcomes = {trial.settings["policy.nstep"]: (trial.score, trial.error) for trial in record.trials}
    assert len(record.trials) == 3  # of 8, as the space has no more
    assert outcomes == {2: (9, None), 3: (5, None), 4: (None, "the simulator broke")}
    assert differences(begin.config, read_tree(Path("s/best.yaml"))) == {"policy.nstep": (1, 3)}
    assert record.best_settings() == {"policy.nstep": 3}
    assert len(list(Path("s/final").iterdir())) == 3  # the start, and each working choice once


def test_a_search_that_repeated_a_point_goes_on_with_one_finalist_for_it(in_process, monkeypatch):
    scripted(monkeypatch, lambda config: config["seed"])  # each trial beats those before it
    begin, space = resolve("bitflip", TINY), {"policy.nstep": "2"}
    record = search(begin, space, Path("s"), Effort(1, finalists=1, repeats=1))
    record.trials.append(Trial(settings=record.trials[0].settings))  # as release 0.2 could
    record.write(Path("s"))
    assert search(begin, space, Path("s"), Effort(3, finalists=1, repeats=1)).trials[-1].score == 1
    assert sorted(path.name for path in Path("s/final").iterdir()) == ["start", "trial_0"]


def test_an_edited_best_config_is_kept(in_process, monkeypatch):
    scripted(monkeypatch, lambda config: 1)
    arguments = resolve("bitflip", TINY), {"policy.nstep": "2,3"}, Path("s")
    search(*arguments, Effort(1, 1, 1))
    Path("s/best.yaml").write_text("seed: 7")
    with pytest.raises(ConfigError, match="best.yaml.*--overwrite"):
        search(*arguments, Effort(2, 1, 1))
    assert not Path("s/trials/1").exists()
    search(*arguments, Effort(2, 1, 1), overwrite=True)
    assert "policy" in read_tree(Path("s/best.yaml"))


def test_trials_with_no_return_rank_by_their_reward_per_step(in_process, monkeypatch, capsys):
    scripted(monkeypatch, lambda config: config["policy"]["nstep"] % 4, "eval_reward_per_step")
    record = search(resolve("bitflip", TINY), {"policy.nstep": "2..4"}, Path("s"), Effort(3, 1, 1), progress=True)
    assert record.best_settings() == {"policy.nstep": 3}
    assert capsys.readouterr().out.count("finished, no return") == 3
    scripted(monkeypatch, lambda config: 1, "loss")
    with pytest.raises(RunError, match="none has a return or a reward per step"):
        search(resolve("bitflip", TINY), {"policy.nstep": "2"}, Path("t"), Effort(1, 1, 1))


def test_a_search_goes_by_success_where_the_config_does(in_process, monkeypatch):
    scripted(monkeypatch, lambda config: 5 - config["policy"]["nstep"])  # success rises as the return falls
    begin = resolve("bitflip", TINY | {"env.judged_by": "success"})
    record = search(begin, {"policy.nstep": "2,3"}, Path("s"), Effort(trials=5, finalists=1, repeats=1))
    assert record.best_settings() == {"policy.nstep": 3}


def test_a_search_by_a_success_that_is_never_reported_warns_at_once_and_picks_no_winner(in_process):
    config = toy_config(
        {"type": "toy", "judged_by": "success"}, {"type": "batched_dqn", "collect": {"n_sample": 16}}, 32
    )
    with pytest.warns(Notice, match="every trial scores 0"), pytest.raises(ConfigError, match="cannot be ranked"):
        search(resolve(config), {"policy.nstep": "2,3"}, Path("s"), Effort(1, 1, 1))
    assert not Path("s/final").exists()


def test_a_search_whose_trials_all_fail_says_why(in_process, monkeypatch):
    scripted(monkeypatch, lambda config: 1 / 0)
    with pytest.raises(RunError, match="Every trial failed.*ZeroDivisionError"):
        search(resolve("bitflip", TINY), {"policy.nstep": "2..5"}, Path("s"), Effort(2, 1, 1))
    assert not Path("s/best.yaml").exists()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--space", "policy.learn.learningrate=1e-4..1"], "Did you mean policy.learn.learning_rate"),
        (["--space", "policy.discount_factor=0.5..2"], "policy.discount_factor=2"),
        (["--space", "env.n_bits=4..8"], "must share the problem"),
        (["--space", "seed=1,2"], "must share the problem"),
        (["--space", "policy.nstep=1,2", "--space", "policy.nstep=3"], "two ranges"),
        (["--trials", "0"], "--trials 0"),
        (["policy.type=random"], "declares no ranges"),
    ],
)
def test_a_mistake_is_refused_before_there_is_a_folder(more, message, capsys):
    assert main(["search", "-c", "bitflip", "-o", "s", "--trials", "2", *more]) == 2
    assert message in capsys.readouterr().err
    assert not Path("s").exists()


def test_a_folder_of_something_else_is_left_alone(in_process, monkeypatch):
    scripted(monkeypatch, lambda config: 1)
    begin, space = resolve("bitflip", TINY), {"policy.nstep": "2,3"}
    search(begin, space, Path("s"), Effort(1, 1, 1))
    with pytest.raises(ConfigError, match="has policy.nstep='2,3', and this one '2,4'"):
        search(begin, {"policy.nstep": "2,4"}, Path("s"), Effort(1, 1, 1))
    with pytest.raises(ConfigError, match="has max_env_step=400, and this one 800"):
        search(resolve("bitflip", TINY | {"max_env_step": 800}), space, Path("s"), Effort(1, 1, 1))
    with pytest.raises(ConfigError, match="holds no search"):
        search(begin, space, Path("s/final"), Effort(1, 1, 1))


@pytest.mark.slow
def test_a_search_mends_a_hopeless_learning_rate(in_process, undrawn):
    begin = "-c", "bitflip", "env.n_bits=6", f"{RATE}=1e-6", "max_env_step=10240", "eval_every=1024"
    effort = "--trials", "12", "--finalists", "2", "--repeats", "3"
    assert main(["search", *begin, *effort, "-o", "s", "--space", f"{RATE}=log:1e-6..1e-1"]) == 0
    record = Record.read(Path("s"))
    with Path("s/summary.csv").open(newline="") as file:
        solved = {row["label"]: row["solved"] for row in csv.DictReader(file)}
    assert (solved["start"], solved[record.best]) == ("0", "3")
    stopped = [trial for trial in record.trials if trial.status == "stopped early"]
    assert stopped
    assert all(0 < trial.steps_left == 10_240 - trial.env_steps for trial in stopped)
    assert record.describe_savings() in Path("s/report.html").read_text()


@pytest.mark.slow
def test_a_killed_search_on_the_learners_own_ranges_ends_as_an_unbroken_one(in_process, undrawn):
    flags = "-c", "bitflip", "--trials", "6", "--finalists", "1", "--repeats", "1", "--workers", "1", *arguments(TINY)
    process = start(ROOT / "entry" / "search_main.py", "-o", "killed", *flags)
    wait_for(lambda: process.poll() is not None or Path("killed/trials/2/config.yaml").exists())
    os.kill(process.pid, signal.SIGKILL)
    assert finish(process)[0] == -signal.SIGKILL
    stamp = Path("killed/trials/0/result.json").stat().st_mtime_ns
    assert [main(["search", "-o", folder, *flags]) for folder in ("killed", "unbroken")] == [0, 0]
    assert Path("killed/trials/0/result.json").stat().st_mtime_ns == stamp
    assert RATE in Record.read(Path("killed")).space
    assert Record.read(Path("killed")) == Record.read(Path("unbroken"))
