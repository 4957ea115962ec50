import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ding_ext.core.errors import ConfigError
from ding_ext.core.settings import Settings
from ding_ext.settings import text
from ding_ext.settings.loading import load_config, plain
from ding_ext.settings.overrides import parse_overrides
from ding_ext.sources import resolve

TREE = {"exp_name": "café", "steps": 100_000, "policy": {"rate": 0.001, "double": True, "her": None}}
YAML = "exp_name: café\nsteps: 1e5\npolicy:\n  rate: 1e-3  # a comment\n  double: True\n  her: none\n"
PYTHON = "main_config = dict(exp_name='café', steps=100_000, policy=dict(rate=1e-3, her=None))\n"
PYTHON += "create_config = dict(policy=dict(double=True))\n"
FILES = [("a b.yaml", YAML), ("é.JSON", json.dumps(TREE, indent="\t", ensure_ascii=False)), ("c.py", PYTHON)]


@pytest.mark.parametrize(("name", "content"), FILES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_people_save_them(name, content, encoding, newline):
    Path(name).write_text(content, encoding, newline=newline)
    assert load_config(name) == TREE
    assert type(plain(load_config(name))["steps"]) is int


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.py", b"a = 1\nb = (\n", r"c.py, line 2: '\(' was never closed"),
        ("c.py", b"a = 1\nb = c\n", "c.py, line 2: NameError"),
        (
            "c.py",
            b"import ding_ext.exploration as x\nx.UCBParameters(lam=1)",
            "line 2: .*Did you mean UCBParameters.lamb",
        ),
        ("c.py", b"a = 1\n", "defines no main_config"),
        ("c.py", b"import sys\nsys.exit(0)\n", r"c.py, line 2: It called sys.exit\(0\)"),
        ("c.yaml", b"a: !!bool maybe\n", "c.yaml: a value does not fit its tag"),
        ("c.yaml", b"a: !!timestamp noon\n", "c.yaml: a value does not fit its tag"),
        ("c.yaml", b"a: 1\nb: 2\na: 3\n", "c.yaml, line 3: the key a appears twice"),
        ("c.yaml", b"a: !!python/object/apply:os.getcwd []\n", "could not determine a constructor"),
        ("c.yaml", "a: café\n".encode("cp1252"), "Save it as UTF-8"),
        ("c.yaml", b"a:\n\tb: 1\n", "line 2: .*not tabs"),
        ("c.json", b"", "must hold a mapping"),
        ("c.toml", b"", "must be a .py, .yaml or .json"),
        pytest.param("c.yaml", b"#" * (2**20 + 1), "limit of 1 MiB", id="huge"),
    ],
)
def test_a_bad_file_names_its_cause(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        load_config(name)


def test_a_module_that_exits_on_import_does_not_pass_for_a_success(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("a_script.py").write_text("raise SystemExit(0)")
    with pytest.raises(ConfigError, match="cannot import 'a_script' .It called sys.exit"):
        resolve("bitflip", {"env.import_names": "a_script"})


def test_json_with_escaped_text():
    Path("c.json").write_text(json.dumps({"exp_name": "é \N{ROCKET}"}))
    assert load_config("c.json") == {"exp_name": "é \N{ROCKET}"}


def test_overrides_are_read_and_never_run():
    typed = [
        "a=1e-3",
        "b=None",
        "c=false",
        "d=[64, 32]",
        "e=pkg.mod:Class",
        "f=010",
        "g=2026-01-01",
        "h=1_000",
        "i=x=1",
    ]
    expected = [0.001, None, False, [64, 32], "pkg.mod:Class", 10, "2026-01-01", 1000, "x=1", "__import__('os')"]
    assert list(parse_overrides([*typed, "j=__import__('os')"]).values()) == expected
    for bad in "n_bits", "a=", "=1", "a..b=1":
        with pytest.raises(ConfigError, match="KEY=VALUE"):
            parse_overrides([bad])


class Named(Settings):
    name: str
    size: float


@pytest.mark.parametrize("typed", ["1.10", "007", "1e3", "1_000", "+5", ".5", "12"])
def test_a_text_setting_keeps_what_was_typed_and_a_number_is_a_number(typed):
    Path("c.yaml").write_text(f"own: {{name: {typed}, size: {typed}}}")
    for values in load_config("c.yaml")["own"], parse_overrides([f"name={typed}", f"size={typed}"]):
        settings = Named.parse(values)
        assert (settings.name, settings.size, type(settings.size)) == (typed, float(typed), float)
        assert type(plain(values)["size"]) in (int, float)
        assert yaml.safe_load(text.dump(values))["size"] == float(typed)


@pytest.mark.parametrize("typed", ["1.10", "no", "None", "[draft]", "try: 2", "run #1"])
def test_a_runs_name_is_any_text(typed):
    assert parse_overrides([f"exp_name={typed}"]) == parse_overrides([f"exp_name='{typed}'"]) == {"exp_name": typed}


def test_a_runs_name_in_a_file_is_text_and_a_command_line_has_no_comments():
    Path("c.yaml").write_text("exp_name: no")
    assert load_config("c.yaml") == {"exp_name": "no"}
    assert parse_overrides(["init_from=runs/try #1"]) == {"init_from": "runs/try #1"}


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (["m={a: 1, b: 1}", "m={b: 2, c: 2}"], {"m": {"a": 1, "b": 2, "c": 2}}),
        (["m.a=1", "m={a: 2}", "m.a=3"], {"m.a": 3}),
        (["p.m={a: 1}", "p={m: {a: 2}}", "p.m={b: 3}"], {"p": {"m": {"a": 2}}, "p.m": {"b": 3}}),
        (["e.path=ucb", "e=boltzmann"], {"e": "boltzmann"}),
        (["e=boltzmann", "e.path=ucb"], {"e.path": "ucb"}),
        (["e={path: ucb, lamb: 1}", "e=boltzmann"], {"e": "boltzmann"}),
        (["e=ucb", "e={lamb: 1}"], {"e": {"path": "ucb", "lamb": 1}}),
        (["e.lamb=1", "e=ucb"], {"e.lamb": 1, "e": "ucb"}),
        (["her.probability=0.5", "her=None"], {"her": None}),
        # These paths name a file, not a component.
        (["env=maze:Maze", "env.path=a"], {"env": "maze:Maze", "env.path": "a"}),
        (["m.kwargs={size: 3}", "m.kwargs.path=a"], {"m.kwargs": {"size": 3}, "m.kwargs.path": "a"}),
        (["env.kwargs.size=3", "env.kwargs.path=None"], {"env.kwargs.size": 3, "env.kwargs.path": None}),
        (["data={propensity: marginal}", "data.path=a"], {"data": {"propensity": "marginal"}, "data.path": "a"}),
    ],
)
def test_every_override_applies_and_the_later_wins(typed, expected):
    assert parse_overrides(typed) == expected


def test_dotted_keys_in_a_file():
    lines = "env: {type: bitflip, table: {a.b: 1}}", "env.n_bits: 7", "env.kwargs: {c.d: 2}"
    policy = "policy: {learn.batch_size: 8, exploration: ucb}", "policy.exploration.lamb: 1"
    Path("c.yaml").write_text("\n".join(lines + policy))
    assert load_config("c.yaml") == {
        "exp_name": "c",
        "env": {"type": "bitflip", "table": {"a.b": 1}, "n_bits": 7, "kwargs": {"c.d": 2}},
        "policy": {"learn": {"batch_size": 8}, "exploration": {"path": "ucb", "lamb": 1}},
    }
    with pytest.raises(ConfigError, match="env.n_bits appears twice"):
        load_config({"env": {"n_bits": 5}, "env.n_bits": 7})


def aliases(first, refer):
    """Each level refers nine times to the one before, so the last stands for 9**12 of the first."""
    levels = [f"a{i + 1}: &a{i + 1} " + refer.format(", ".join([f"*a{i}"] * 9)) for i in range(12)]
    return "{" + ", ".join([f"a0: &a0 {first}", *levels]) + "}"


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        pytest.param("{a: " * 600 + "1" + "}" * 600, "limit of 32 levels", id="deep"),
        pytest.param("[" * 200_000 + "]" * 200_000, "limit of 32 levels|nesting depth", id="deeper than the C stack"),
        pytest.param("&a {b: *a}", "contains itself", id="anchor"),
        pytest.param(aliases("[x]", "[{}]"), "limit of 1 MiB", id="aliases"),
        pytest.param(aliases("{x: 1}", "{{<<: [{}]}}"), "limit of 1 MiB", id="merges"),
        pytest.param(f"[&a {'x' * 10_000}{', *a' * 200}]", "limit of 1 MiB", id="repeated text"),
    ],
)
def test_text_past_the_limits_is_refused(typed, message):
    Path("c.yaml").write_text(f"env: {typed}")
    with pytest.raises(ConfigError, match=message):
        load_config("c.yaml")
    with pytest.raises(ConfigError, match=message):
        parse_overrides([f"env={typed}"])


def test_dicts_past_the_limits_are_refused():
    deep, wide, loop = {}, [0], {}
    loop["again"] = loop
    for _ in range(600):
        deep = {"a": deep}
    for _ in range(12):
        wide = [wide] * 9
    for key, value in ("a", deep), ("a", wide), ("a", loop), ("a." * 600 + "a", 1):
        with pytest.raises(ConfigError, match="the limit of"):
            load_config({key: value})
        with pytest.raises(ConfigError, match="the limit of"):
            resolve("bitflip", {key: value})


def test_what_was_typed_reaches_the_resolved_config():
    Path("c.yaml").write_text("env.type: bitflip\nenv.n_bits: 7\npolicy.type: batched_dqn")
    typed = "policy.model={activation: tanh}", "policy.model={dueling: no}", "exp_name=1.10", "init_from=2.50"
    config = resolve("c.yaml", parse_overrides(typed)).config
    model = config["policy"]["model"]
    assert (config["env"]["n_bits"], model["activation"], model["dueling"]) == (7, "tanh", False)
    assert (config["exp_name"], Path(config["init_from"]).name) == ("1.10", "2.50")


LOOKALIKES = st.sampled_from(["none", "1e5", "True", "010", "", "1.5", "<<"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | LOOKALIKES


@pytest.mark.slow
@given(st.dictionaries(st.text("abc_", min_size=1), SCALARS | st.lists(SCALARS)))
def test_what_is_saved_reads_back_the_same(tree):
    assert text.parse(text.dump(tree), "") == tree
