"""Opening a run executes only code that this user named."""

import shutil
import stat
import sys
from pathlib import Path

import pytest
import yaml

import ding_ext
from ding_ext import ConfigError
from ding_ext.cli import main
from ding_ext.settings.overrides import assign
from ding_ext.sources import resolve
from tests.envs.scripted import SMALL, Scripted, config_of

COMMANDS = {
    "eval": ["eval", "r", "--episodes", "2"],
    "export": ["export", "r", "-o", "p.onnx"],
    "compare": ["compare", "r", "random", "--episodes", "2"],
    "resume": ["train", "--resume", "-o", "r", "max_env_step=64"],
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    ding_ext.train(config_of(Scripted), output_dir=folder / "own code")
    wrapped = {"env_id": "CartPole-v1", "wrappers": ["gymnasium.wrappers:FlattenObservation"]}
    ding_ext.train(config_of(Scripted, SMALL, **wrapped), output_dir=folder / "built in")
    return folder


@pytest.fixture
def as_a_stranger(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another user"))


def edit(changes):
    config = yaml.safe_load(Path("r/config.yaml").read_text())
    for key, value in changes.items():
        assign(config, key, value)
    Path("r/config.yaml").write_text(yaml.safe_dump(config))


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("changes", "listed"),
    [
        ({"env.env_id": "os:mkdir", "env.kwargs": {"path": "made"}}, "env.env_id='os:mkdir'"),
        ({"env.import_names": ["beside"], "module_path": ["r"]}, "env.import_names='beside'"),
        ({"callbacks": ["beside:main"], "module_path": ["r"]}, "callbacks='beside:main'"),
    ],
)
def test_code_that_an_edited_config_names_is_listed_and_not_run(runs, command, changes, listed, capsys):
    shutil.copytree(runs / "built in", "r")
    Path("r/beside.py").write_text("open('made', 'w').close()")
    edit(changes)
    assert main(COMMANDS[command]) == 2
    message = capsys.readouterr().err
    assert listed in message
    assert "--trust" in message
    assert not Path("made").exists()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_users_own_run_needs_no_flag_even_as_a_copy(runs, command):
    shutil.copytree(runs / "own code", "r")
    assert main(COMMANDS[command]) == 0


@pytest.mark.parametrize("command", COMMANDS)
def test_a_strangers_run_opens_if_all_its_parts_are_built_in(runs, as_a_stranger, command):
    shutil.copytree(runs / "built in", "r")
    assert main(COMMANDS[command]) == 0


@pytest.mark.parametrize("command", COMMANDS)
def test_a_strangers_code_runs_only_with_trust(runs, as_a_stranger, command):
    shutil.copytree(runs / "own code", "r")
    assert main(COMMANDS[command]) == 2
    assert main([*COMMANDS[command], "--trust"]) == 0


def test_a_strangers_run_cannot_put_its_folder_on_the_import_path(runs, as_a_stranger):
    shutil.copytree(runs / "built in", "r")
    edit({"module_path": [folder := str(Path("r").absolute())]})
    ding_ext.load_policy("r")
    ding_ext.train(None, {"max_env_step": 64}, "r", resume=True)
    assert folder not in sys.path
    assert "module_path: []" in Path("r/config.yaml").read_text()  # which the resume has signed


def test_serving_minds_only_the_code_of_the_policy(runs, as_a_stranger):
    shutil.copytree(runs / "own code", "r")
    assert ding_ext.load_policy("r").act([0, 0]) in (0, 1)
    edit({"policy.model.encoder": "os:mkdir"})
    with pytest.raises(ConfigError, match="policy.model.encoder='os:mkdir'.*trust=True"):
        ding_ext.load_policy("r")


@pytest.mark.parametrize("name", ["r/beside.py", "r/beside.py/", "r/beside.py/."])
def test_a_strangers_baseline_is_code_however_its_path_is_spelt(runs, name, capsys):
    shutil.copytree(runs / "built in", "r")
    Path("r/beside.py").write_text("open('made', 'w').close()")
    edit({"baseline": name})
    assert main(COMMANDS["resume"]) == 2
    assert "--trust" in capsys.readouterr().err and not Path("made").exists()


@pytest.mark.slow
def test_a_run_takes_no_code_from_a_strangers_weights(monkeypatch, tmp_path):
    main(["collect", "random", "--env", "CartPole-v1", "--episodes", "20", "-o", "log.csv"])
    own = {"policy.model.encoder": "tests.own:normed"}
    ding_ext.train({"data": "log.csv", "max_env_step": 512}, own | {"policy.type": "cloning"}, "r")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another user"))
    with pytest.raises(ConfigError, match="would import or call policy.model.encoder='tests.own:normed'"):
        resolve({"env": "CartPole-v1"}, {"init_from": "r"})
    assert resolve({"env": "CartPole-v1"}, own | {"init_from": "r"}).name == "iql"


def test_only_its_owner_can_read_the_key(as_a_stranger):
    ding_ext.train(config_of(Scripted))
    assert stat.S_IMODE(Path("another user/ding_ext/signing_key").stat().st_mode) == 0o600
