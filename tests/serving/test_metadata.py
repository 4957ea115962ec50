import json
from importlib import metadata
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import ding_ext
from ding_ext import ConfigError
from ding_ext.cli import main
from ding_ext.runs.checkpoints import load_checkpoint, save_checkpoint
from ding_ext.runs.folder import RunFolder
from tests.envs.scripted import Scripted, exported, trained

WIDE = spaces.Box(-100, 100, (2,))


def described(run="r"):
    ding_ext.export(run, "p.onnx")
    found = onnxruntime.InferenceSession("p.onnx").get_modelmeta().custom_metadata_map
    return {key: text if key in ("verdict", "version") else json.loads(text) for key, text in found.items()}


def test_the_file_has_names_ranges_and_the_verdict(capsys):
    trained(lambda: Scripted(WIDE, observe=lambda rng: [rng.choice([3, 7]), -2]), obs_names=["°C", 'a "b"'])
    found, result = described(), RunFolder("r").read_result()
    assert (found["inputs"], found["actions"]) == ({"obs": ["°C", 'a "b"']}, {"action": ["action"]})
    assert found["ranges"] == {"obs": {"low": [3, -2], "high": [7, -2]}}
    assert (found["version"], found["evidence"]["gain"]) == (metadata.version("ding_ext"), result["gain"])

    RunFolder("r").result.write_text(json.dumps(result | {"verdict": "worse"}))
    assert main(["export", "r"]) == 0 and "Verdict: worse" in capsys.readouterr().out
    assert (described()["verdict"], described("r/ckpt/last.pt")["verdict"]) == ("worse", "not_shown")


def test_ranges_outlast_a_resume_and_are_not_invented():
    reading = [-50]
    trained(lambda: Scripted(WIDE, observe=lambda _: reading * 2))
    reading[0] = 9
    ding_ext.train(None, {"max_env_step": 64}, "r", resume=True)
    assert described("r/ckpt/last.pt")["ranges"] == {"obs": {"low": [-50, -50], "high": [9, 9]}}
    best = RunFolder("r").best
    save_checkpoint(best, {key: part for key, part in load_checkpoint(best).items() if key != "ranges"})
    assert described()["ranges"] is None


def test_lists_tables_and_images_share_their_ranges():
    parts = {"jobs": spaces.Sequence(WIDE, stack=True), "table": spaces.Box(0, 9, (3, 2)), "state": spaces.Discrete(4)}
    parts["image"] = spaces.Box(0, 99, (2, 2, 3))

    def observe(rng):
        jobs, image = np.float32([[1, 5], [2, 4]])[: rng.integers(3)], rng.integers(10, 13, (2, 2, 3))
        return {"jobs": jobs, "table": np.arange(6, dtype=np.float32).reshape(3, 2), "state": 2, "image": image}

    trained(lambda: Scripted(spaces.Dict(parts), observe=observe), obs_names=["pay", "hours", "x", "y"])
    found = described()
    assert found["inputs"] == {"jobs": ["pay", "hours"], "table": ["x", "y"], "state": ["state"], "image": ["image"]}
    ranges = {name: (each["low"], each["high"]) for name, each in found["ranges"].items()}
    assert ranges == {"jobs": ([1, 4], [2, 5]), "table": ([0, 1], [4, 5]), "state": (2, 2), "image": (10, 12)}


def test_a_file_for_any_number_of_items_speaks_of_one():
    seen = spaces.Dict(stock=spaces.Box(0, 9, (3,)))
    trained(lambda: Scripted(seen, spaces.MultiBinary(3), lambda _: {"stock": [1, 5, 2]}), {"type": "item_ppo"})
    found = described()
    assert (found["inputs"], found["actions"]) == ({"stock": ["stock"]}, {"action": ["action"]})
    assert found["ranges"] == {"stock": {"low": 1, "high": 5}}


def test_a_control_log_gives_its_columns_and_their_ranges():
    rows = [f"{row // 4},{row % 4},{20 + row % 4},{row % 2},{row % 3 / 2}" for row in range(40)]
    Path("log.csv").write_text("\n".join(["episode,step,obs_heat,obs_door,action_valve", *rows]))
    ding_ext.train({"data": "log.csv"}, {"max_env_step": 64}, "r")
    found = described()
    assert found["actions"] == {"action": ["action_valve"]}
    ranges = zip(found["inputs"]["obs"], *found["ranges"]["obs"].values(), strict=True)
    assert sorted(ranges) == [("obs_door", 0, 1), ("obs_heat", 20, 23)]


def test_the_wrong_number_of_names_is_refused_before_the_run():
    with pytest.raises(ConfigError, match="env.obs_names has 3 names, but the observation has 2 numbers"):
        trained(Scripted, obs_names=["a", "b", "c"])


def test_a_row_with_a_nan_gets_no_action_and_keeps_its_memory():
    actions = spaces.Dict(pick=spaces.Discrete(3, start=-1), on=spaces.MultiBinary(2), heat=spaces.Box(0, 1, (2,)))
    policy = trained(lambda: Scripted(actions=actions), {"model": {"recurrent": True}})
    obs = np.float32([[0.5, 0.5], [np.nan, 0.5], [0.5, -np.inf]])
    state = policy.compute_actions(obs[[0, 0, 0]])[1]["state"]
    found, (expected, _) = exported()({"obs": obs, "state": state}), policy.compute_actions(obs[:1], state[:1])
    assert found["pick"].tolist() == [expected["pick"][0], -(2**63), -(2**63)]
    assert found["on"].tolist() == [expected["on"][0].tolist(), [-128, -128], [-128, -128]]
    assert found["heat"][0] == pytest.approx(expected["heat"][0], abs=1e-5) and np.isnan(found["heat"][1:]).all()
    assert (found["next_state"] == state).all(1).tolist() == [False, True, True]


def test_a_nan_fails_the_call_where_every_value_is_an_action():
    trained(lambda: Scripted(actions=spaces.Box(0, 255, (1,), np.uint8)))
    run = exported()
    assert run({"obs": np.float32([[0, 0]])})["action"].dtype == np.uint8
    with pytest.raises(Exception, match="out of data bounds"):
        run({"obs": np.float32([[0, np.nan]])})
