import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding_ext.core.errors import ConfigError
from ding_ext.settings import text
from ding_ext.settings.loading import load_config
from ding_ext.settings.overrides import parse_overrides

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
    assert type(load_config(name)["steps"]) is int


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


LOOKALIKES = st.sampled_from(["none", "1e5", "True", "010", "", "1.5", "<<"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | LOOKALIKES


@given(st.dictionaries(st.text("abc_", min_size=1), SCALARS | st.lists(SCALARS)))
def test_what_is_saved_reads_back_the_same(tree):
    assert text.parse(text.dump(tree), "") == tree
