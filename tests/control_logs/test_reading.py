import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from gym import spaces

from ding_ext.control_logs.record import read_log
from ding_ext.control_logs.settings import ControlDataSettings
from ding_ext.core.errors import ConfigError, Notice
from ding_ext.core.protocols import Task
from ding_ext.recommenders.logs.settings import DataSettings
from ding_ext.settings.overrides import nest
from ding_ext.sources import open_source
from ding_ext.sources.kinds import kind_of

NAN = float("nan")
CLEAN = """episode,step,obs_0,obs_1,action,reward,terminated
a,0,1.5,10,0,1,0
a,1,2.5,20,2,2,0
a,2,3.5,30,1,4,1
b,0,4.5,40,1,8,0
b,1,5.5,50,0,16,0
"""


def settings(text, **keys):
    Path("log.csv").write_text(text, encoding="utf-8")
    return ControlDataSettings.parse({"path": "log.csv", **keys})


def read(text, **keys):
    return read_log(settings(text, **keys))


def content(log):
    return [log.lengths, log.obs, log.next_obs, log.action, log.reward, log.terminated]


def test_a_step_leads_to_the_next_row_and_a_last_one_is_cut_unless_it_terminated():
    log = read(CLEAN)
    np.testing.assert_equal(log.next_obs[:, 0], [2.5, 3.5, NAN, 5.5, NAN])
    assert (log.returns.tolist(), log.ends.tolist()) == ([7, 24], [True, False])
    steps = log.steps(log.task())
    assert (steps["reward"].tolist(), steps["discount"].tolist()) == ([1, 2, 4, 8, 16], [1, 1, 0, 1, 1])


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.iloc[[4, 1, 3, 0, 2]],
        lambda rows: rows[rows.columns[::-1]],
        lambda rows: rows.rename(columns=lambda name: name.upper().replace("_", " ")),
        lambda rows: rows.assign(terminated=rows.terminated == 1),
        lambda rows: rows.assign(terminated=rows.terminated.replace(0, None)),
        lambda rows: rows.assign(step=100 + 5 * rows.step),
        lambda rows: rows.assign(step=pd.Timestamp("2025-01-01 23:30") + pd.to_timedelta(30 * rows.step, "min")),
    ],
)
def test_a_log_as_people_save_it_reads_the_same(change):
    expected, rows = read(CLEAN), change(pd.read_csv("log.csv"))
    rows.to_parquet("log.parquet")
    for log in read("\ufeff" + rows.to_csv(sep=";", index=False)), read_log(ControlDataSettings(path="log.parquet")):
        np.testing.assert_equal(content(log), content(expected))


def test_the_held_out_episodes_do_not_depend_on_their_ids():
    def held(ids):
        rows = "".join(f"{name},0,{value},0,1\n" for value, name in enumerate(ids))
        data = open_source({"data": settings("episode,step,obs,action,reward\n" + rows).path})
        return sorted(data.log.obs[data.held_out, 0])

    assert held(range(20)) == held(range(20, 0, -1))
    assert len(held(range(20))) == 4


def test_a_last_row_may_hold_only_the_last_observation():
    log = read(CLEAN + "b,2,6.5,60,,100,1\n")
    assert log.reward.tolist() == [1, 2, 4, 8, 116]
    assert (log.lengths.tolist(), log.next_obs[-1].tolist(), log.ends.tolist()) == ([3, 2], [6.5, 60], [True, True])


def test_own_names_are_taken_in_the_order_given_and_the_rest_are_named():
    text = "day,hour,wind,heat,valve,profit,note\n1,0,1,2,0.5,3,x\n"
    columns = {"episode": "day", "step": "hour", "obs": ["heat", "wind"], "action": "valve", "reward": "profit"}
    with pytest.warns(Notice, match="Columns not used: note"):
        log = read(text, columns=columns)
    assert log.obs.tolist() == [[2, 1]]
    assert "obs = heat, wind; action = valve; reward = profit" in log.roles


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("a,2,", "a,3,", "row 4: episode a has a gap: step 3 follows 1"),
        ("a,2,", "a,1,", "row 4: episode a repeats step 1, as in row 3"),
        ("2,2,0", "2,2,1", "row 3: terminated is '1', but its episode has later steps"),
        ("4,1\n", "4,2\n", "row 4: terminated is '2', and should be 0 or 1"),
        ("20,2,2", "20,,2", "row 3: action is missing"),
        ("2.5,20", "2.5,", "row 3: obs_1 is missing"),
        ("0,16", "0,inf", "row 6: reward is 'inf', not a finite number"),
        ("episode,", "day,", "row 5: the history repeats step 0, as in row 2 .* data.columns.episode"),
        ("terminated", "done", "set data.columns.terminated=done"),
        ("obs_1", "obs_next_0", "is obs_next_0 a part of obs"),
        ("obs_1", "action_prob", "is action_prob a part of action"),
        ("reward", "rewards", "set data.columns.reward=rewards"),
    ],
)
def test_a_fault_is_named(old, new, message):
    with pytest.raises(ConfigError, match=message):
        read(CLEAN.replace(old, new))


@pytest.mark.parametrize(
    ("header", "rows", "space"),
    [
        ("action", ["-1", "2"], spaces.Discrete(4, start=-1)),
        ("action", ["0", "500"], spaces.Box(0, 500, (1,), np.int64)),
        ("action", ["0", "0.5"], spaces.Box(0, 0.5, (1,))),
        ("action_0,action_1", ["0,0.5", "1,2"], spaces.Box(np.float32([0, 0.5]), np.float32([1, 2]))),
    ],
)
def test_the_kind_of_action_follows_from_the_values(header, rows, space):
    found = read(f"episode,step,obs,{header}\n1,0,0,{rows[0]}\n1,1,0,{rows[1]}\n").task().action_space
    assert (found, found.dtype) == (space, space.dtype)


def test_an_env_takes_columns_by_name_and_refuses_what_it_cannot_hold():
    log = read("episode,step,obs_speed,obs_gear,action\n1,0,0.5,2,3\n")
    observations = spaces.Dict(gear=spaces.Discrete(3), speed=spaces.Box(0, 1, ()))
    np.testing.assert_equal(log.steps(Task(observations, spaces.Discrete(4)))["obs"], {"gear": [2], "speed": [0.5]})
    with pytest.raises(ConfigError, match="actions, from 3 to 3, are not all in the space Discrete"):
        log.steps(Task(observations, spaces.Discrete(3)))
    with pytest.raises(ConfigError, match="actions, from 3 to 3, lie far outside"):
        log.steps(Task(observations, spaces.Box(-1, 1, (1,))))
    with pytest.raises(ConfigError, match="has 2 columns for obs .* needs 3"):
        log.steps(Task(spaces.Box(0, 1, (3,)), spaces.Discrete(4)))


def test_a_minari_folder_has_its_last_observations():
    Path("set-v0/data").mkdir(parents=True)
    with h5py.File("set-v0/data/main_data.hdf5", "w") as file:
        for index in 10, 2:
            episode = file.create_group(f"episode_{index}")
            episode["observations/goal"], episode["observations/at"] = np.full((3, 2), index), np.arange(3.0)
            episode["actions"], episode["rewards"] = [1, 0], [0.5, index]
            episode["terminations"], episode["truncations"] = [False, index == 2], [False, index != 2]
            episode["observations/mission"] = ["go"] * 3
    space = json.dumps({"type": "Discrete", "dtype": "int64", "start": 0, "n": 100})
    Path("set-v0/data/metadata.json").write_text(json.dumps({"action_space": space}))
    log = read_log(kind_of({"path": "set-v0"}).settings_class(path="set-v0"))
    assert log.obs_names == ["obs_at", "obs_goal_0", "obs_goal_1"]
    assert log.next_obs.tolist() == [[1, 2, 2], [2, 2, 2], [1, 10, 10], [2, 10, 10]]
    assert (log.returns.tolist(), log.ends.tolist(), log.task().action_space.n) == ([2.5, 10.5], [True, False], 100)


def test_the_header_or_a_setting_tells_the_kind_of_log():
    def kind(header, **changes):
        Path("log.csv").write_text(header + "\n")
        return kind_of(nest({"data.path": "log.csv"} | changes)["data"]).settings_class

    assert kind("Episode,Step,Obs 0,Action,Reward") is ControlDataSettings
    assert kind("episode,step,obs_stock,action,item") is ControlDataSettings
    assert kind("session,product,action") is DataSettings
    assert kind("session,step,item,action,reward") is DataSettings
    assert kind("day,item,order", **{"data.columns.action": "order"}) is ControlDataSettings
    assert kind("episode,title,click", **{"data.columns.item": "title"}) is DataSettings
    with pytest.raises(ConfigError, match="For a control log, name data.columns.episode"):
        kind("day,heat,valve")
