"""A history as it comes: its problems in one list, and the settings that mend them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ding_ext.cli import main
from ding_ext.control_logs.record import read_log
from ding_ext.control_logs.settings import ControlDataSettings
from ding_ext.core.errors import ConfigError
from tests.recommenders.tables import SMALL

pytestmark = pytest.mark.filterwarnings("ignore:Columns not used")


def history(start="2025-03-11", every="6h", days=4, **options):
    times = pd.date_range(start, periods=4 * days, freq=every, **options).tz_localize(None)
    count = np.arange(len(times))
    readings = {"obs": 1400.5 + count, "action": count % 3 / 4, "reward": -0.5 - count}
    return pd.DataFrame({"episode": count // 4, "step": times, **readings})


def read(rows, **keys):
    Path("log.csv").write_text(rows if isinstance(rows, str) else rows.to_csv(index=False), encoding="utf-8")
    return read_log(ControlDataSettings.parse({"path": "log.csv", **keys}))


def content(log):
    return [log.lengths, log.obs, log.next_obs, log.action, log.reward, log.terminated]


def with_steps(form):
    return history().assign(step=lambda rows: rows.step.dt.strftime(form))


def check(capsys, *overrides):
    status = main(["check", "log.csv", "--json", *overrides])
    return status, json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    "rows",
    [
        *map(with_steps, ["%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d/%m/%y %H:%M:%S", "%d %b %Y %H:%M", "%H:%M"]),
        history("2025-03-06", "B"),
        history("2025-03-30", "30min", tz="Europe/Berlin"),
        history("2025-11-02", "1h", tz="America/New_York"),
        history().assign(
            obs=lambda rows: rows.obs.map("{:,}".format), reward=lambda rows: (-rows.reward).map("({})".format)
        ),
        history().to_csv(index=False, sep=";", decimal=",").replace(";14", ";1.4"),
        "Oven 2, March\n\nExported,2025-04-01\n" + history().to_csv(index=False).replace("\n1,", "\n   \n1,"),
        pd.concat([history(), history()[3:6]]),
    ],
    ids=lambda _: "",
)
def test_an_ordinary_file_reads_as_the_clean_one(rows):
    np.testing.assert_equal(content(read(rows)), content(read(history())))


def test_dates_that_may_be_either_way_round_are_asked_about():
    rows = history().assign(episode=0, step=[f"{day}/{month}/2025" for day in (1, 2, 3, 4) for month in (1, 2, 3, 4)])
    with pytest.raises(ConfigError, match="row 3: step is '1/2/2025'.*data.day_first"):
        read(rows, gaps="split")
    assert read(rows, gaps="split", day_first=True).obs[1] == 1404.5


def test_check_lists_every_problem_and_train_refuses_with_that_list(capsys):
    rows = history(days=8).astype({"obs": object, "step": str})
    rows.loc[[2, 9], "obs"], rows.loc[5, "obs"], rows.loc[13, "action"] = -9999, "Bad Input", None
    rows.loc[31, "step"] = "9999-12-31"
    rows.drop(index=17).to_csv("log.csv", index=False)
    status, found = check(capsys)
    remedies = {problem["kind"]: problem.pop("remedy") for problem in found["problems"]}
    assert status == 2
    assert {each["kind"]: (each["count"], each["rows"]) for each in found["problems"]} == {
        "text": (1, [7]),
        "placeholder": (2, [4, 11]),
        "time": (1, [32]),
        "gap": (1, [19]),
        "missing": (1, [15]),
    }
    assert "data.missing=[-9999]" in remedies["placeholder"]
    assert main(["train", "--data", "log.csv"]) == 2
    refusal = capsys.readouterr().err
    assert all(remedy in refusal for remedy in remedies.values())

    status, found = check(capsys, "data.missing=[-9999, Bad Input, 9999-12-31]", "data.gaps=split")
    assert (status, found["problems"]) == (0, [])
    for part in "26 steps in 9 episodes", "obs = obs", "missing value: 5.", "action is one of 0, 0.25, 0.5":
        assert part in " ".join(found["notes"])


def test_check_takes_a_click_log(capsys):
    Path("log.csv").write_text(SMALL)
    status, found = check(capsys)
    assert (status, "item features = item_price" in found["notes"][1]) == (0, True)
    Path("log.csv").write_text(
        SMALL.replace("0,0,0.25", "0,0,0").replace("=DE,2", "=DE,two").replace("a,2,1,", "a,2,2,")
    )
    status, found = check(capsys)
    assert (status, sorted(problem["rows"] for problem in found["problems"])) == (2, [[2], [3], [9]])


def test_no_step_leads_across_a_missing_reading_or_a_gap():
    rows = history(days=2).assign(obs=[1, 2, -9999, 4, 5, 6, 7, 8]).drop(index=5)
    log = read(rows, missing=-9999, gaps="split")
    assert (log.lengths.tolist(), log.obs.ravel().tolist()) == ([3, 1, 2], [1, 2, 4, 5, 7, 8])
    np.testing.assert_equal(log.next_obs.ravel(), [2, np.nan, np.nan, np.nan, 8, np.nan])
    assert len(read(rows, verbatim="obs", gaps="split").obs) == 7


def test_an_episode_is_made_of_several_columns_or_of_none():
    rows = history(days=10).rename(columns={"episode": "day", "reward": "spent"})
    lines = pd.concat([rows.assign(line="a"), rows.assign(line="b")])
    assert read(lines, columns={"episode": ["line", "day"]}).lengths.tolist() == [4] * 20
    rows = rows.assign(date=rows.step.dt.date, clock=rows.step.dt.time)
    log = read(rows, columns={"step": ["date", "clock"], "cost": "spent"})
    assert (log.lengths.tolist(), log.has_outcome.sum(), log.reward[1]) == ([10] * 4, 39, 1.5)


@pytest.mark.parametrize(
    ("columns", "keys", "expected"),
    [
        ({"truncated": [0, 0, 1]}, {}, [True, True, False]),
        ({"done": [1, 1, 1], "timeouts": [0, 1, 0]}, {"columns": {"terminated": "done"}}, [True, False, True]),
        ({"terminated": [1, 0, 0], "done": [1, 1, 1]}, {}, [True, False, False]),
        ({}, {"ends": "truncated"}, [False] * 3),
        ({}, {"ends": "terminated"}, [True] * 3),
        ({"tripped": [0, 1, 0]}, {}, "row 6: tripped seems to tell how episodes ended"),
    ],
)
def test_every_column_on_how_episodes_ended_is_obeyed_or_asked_about(columns, keys, expected):
    rows = history(days=3).drop(index=[2, 3, 7])
    is_last = rows.episode != rows.episode.shift(-1)
    rows = rows.assign(**{name: is_last * np.array(flags)[rows.episode] for name, flags in columns.items()})
    if isinstance(expected, str):
        with pytest.raises(ConfigError, match=expected):
            read(rows, **keys)
    else:
        assert read(rows, **keys).ends.tolist() == expected


def test_a_column_of_bytes_is_named_and_stops_nothing():
    history().assign(photo=b"\xff\xfe").to_parquet("log.parquet")
    with pytest.warns(match="Columns not used: photo"):
        assert len(read_log(ControlDataSettings(path="log.parquet")).obs) == 16
    with pytest.raises(ConfigError, match="cannot read lists or bytes, as in photo"):
        read_log(ControlDataSettings.parse({"path": "log.parquet", "columns": {"obs": "photo"}}))
