"""From a sample of decisions to rule.py, with no training."""

import ast

import numpy as np
import pytest
from gym import spaces

from ding_ext import ConfigError
from ding_ext.core.protocols import Interface, Task
from ding_ext.core.spaces import Items, ListSpace, SlateSpace, ordered_dict_space
from ding_ext.core.trees import stack, take
from ding_ext.explaining import findings
from ding_ext.explaining.rules import as_policy, write_rule
from ding_ext.explaining.table import Table, shuffled

RNG = np.random.default_rng(0)
X = RNG.integers(0, 12, (2000, 3)).astype(float)
THREE = spaces.Box(0, 12, (3,))


def table_of(actions, observations=THREE, names=(), **task):
    return Table(Task(observations, actions, **task), [names, ()])


def loaded(table, y, ordered, leaves, x=X):
    source, names = write_rule(table, x, np.reshape(y, (len(x), -1)).astype(float), ordered, leaves), {}
    exec(source, names)
    return source, names["rule"]


def test_a_formula_finds_its_ceiling_and_leaves_out_what_does_not_matter():
    y = (14 - X[:, 0] - X[:, 1]).clip(0, 6)
    source, rule = loaded(table_of(spaces.Discrete(13), names=["stock", "due", "moon"]), y, [True], None)
    assert "= 14 - 1 * stock - 1 * due\n" in source and "moon" not in source
    assert [rule(obs) for obs in X] == y.tolist() and type(rule(X[0])) is int


@pytest.mark.parametrize("leaves", [None, 4])
def test_a_choice_among_unordered_actions_is_never_their_mean(leaves):
    y = np.where(X[:, 0] < 3, 7, np.where(X[:, 0] < 9, -1, 4))
    _, rule = loaded(table_of(spaces.Discrete(9, start=-1)), y, [False], leaves)
    assert [rule(obs) for obs in X] == y.tolist()


def test_a_tree_has_no_more_leaves_than_asked():
    source, _ = loaded(table_of(spaces.Box(0, 50, (1,))), X.sum(1), [True], 15)
    assert source.count("    if ") == 14


def test_a_rule_reads_and_gives_the_envs_own_nesting():
    seen = ordered_dict_space({"pair": spaces.Tuple([spaces.Discrete(12), spaces.Box(0, 12, (1, 2))])})
    actions = ordered_dict_space({"pick": spaces.Discrete(2), "heat": spaces.Box(0, 30, (2,), np.float64)})
    _, rule = loaded(table_of(actions, seen), np.c_[X[:, 0] > 5, 2 * X[:, 2], X[:, 1]], [False, True, True], None)
    action = rule({"pair": (9, [[3, 4]])})
    assert action in actions and (action["pick"], action["heat"].tolist()) == (1, [8, 3])


def test_a_rule_takes_the_nearest_legal_action():
    seen = ordered_dict_space({"observation": THREE, "action_mask": spaces.MultiBinary(4)})
    table = table_of(spaces.Discrete(4, start=1), seen, interface=Interface(bare=True))
    _, rule = loaded(table, 0 * X[:, 0] + 2, [True], 4)
    assert [rule(X[0]), rule(X[0], [1, 1, 1, 1]), rule(X[0], [0, 0, 1, 1])] == [2, 2, 3]


@pytest.mark.parametrize("leaves", [None, 15])
@pytest.mark.parametrize(
    "keys",
    [['"""\nraise SystemExit #', "if", "max"], ["a b", "a_b", "ａ_b"], ["2nd", "", "温度"]],  # noqa: RUF001
)
def test_a_users_name_stays_text(keys, leaves):
    table = table_of(spaces.Box(0, 99, ()), ordered_dict_space({key: spaces.Box(0, 12, ()) for key in keys}))
    source, rule = loaded(table, X @ [1, 2, 3], [True], leaves)
    assert not any(isinstance(node, ast.Raise) for node in ast.walk(ast.parse(source)))
    assert rule(dict(zip(keys, [2, 5, 9], strict=True))) == pytest.approx(39, abs=8 if leaves else 0)


def test_one_rule_serves_every_item_within_its_own_bounds():
    seen = ordered_dict_space({"shelves": spaces.Box(0, 12, (3, 2)), "day": spaces.Box(0, 12, (1,))})
    table = table_of(spaces.MultiDiscrete([40, 40, 5]), seen, names=["stock", "due"])
    obs = {"shelves": np.float32([[1, 2], [3, 4], [5, 6]]), "day": np.float32([7])}
    assert table.inputs_of(stack([obs])).tolist() == [[1, 2, 7], [3, 4, 7], [5, 6, 7]]
    source, rule = loaded(table, 2 * X[:, 0] + X[:, 2], [True], None)
    assert "def decide(stock, day):" in source and rule(obs).tolist() == [9, 13, 4]


@pytest.mark.parametrize("stacked", [True, False])
def test_one_rule_serves_a_list_of_any_length(stacked):
    job = ordered_dict_space({"size": spaces.Box(0, 12, (2,)), "kind": spaces.Discrete(12)})
    seen = spaces.Dict(jobs=ListSpace(job, stacked))
    table = table_of(ListSpace(spaces.Discrete(30), stacked), seen, act_on="jobs")
    source, _ = loaded(table, X[:, 1] + X[:, 2], [True], None)
    rows = {"size": np.float32([[1, 2], [3, 4], [5, 6]]), "kind": np.array([10, 0, 1])}
    obs = {"jobs": np.array([Items(take(rows, part), count) for part, count in [(np.s_[:0], 0), (np.s_[:], 3)]])}
    assert table.actions_of(as_policy(source, table).compute_actions(obs)[0]).ravel().tolist() == [12, 4, 7]
    mixed = table.inputs_of(shuffled(obs, table.inputs[1], np.random.default_rng(0)))
    assert mixed.T.tolist() == [[1, 3, 5], [6, 2, 4], [10, 0, 1]]


def test_units_to_order_are_a_quantity_and_routes_are_not():
    x, table = RNG.random((1000, 3)), table_of(spaces.MultiDiscrete([8, 8]), spaces.Box(0, 1, (3,)))
    band = (8 * x[:, 0]).astype(int)
    y = np.c_[band, np.array([3, 7, 0, 5, 1, 6, 2, 4])[band]]
    assert findings.are_ordered(table, x, y, np.array([0.9, 0.05, 0.05])) == [True, False]


def test_departures_say_where_and_by_how_much():
    table, theirs = table_of(spaces.Discrete(20), names=["stock", "due", "moon"]), X[:, 1:2]
    (sentence,) = findings.departures(table, X, theirs + 2 * (X[:, :1] < 3), theirs, [True])
    assert sentence.startswith(f"With stock below 3 ({(X[:, 0] < 3).mean():.0%} of decisions), action is 2 higher")
    assert findings.departures(table, X, theirs, theirs, [True]) == []
    (sentence,) = findings.departures(table, X, 5.0 * (X[:, :1] == 4), 0 * theirs, [False])
    assert sentence.startswith("With stock at 4 (") and sentence.endswith(
        "action is 5 in place of 0, 100% of the time."
    )


@pytest.mark.parametrize(
    ("observations", "actions", "reason"),
    [
        (spaces.Box(0, 255, (4, 4, 3), np.uint8), spaces.Discrete(2), "images"),
        (spaces.Box(0, 1, (5000,)), spaces.Discrete(2), "5,000 inputs"),
        (THREE, SlateSpace(5, 2), "slates"),
        (spaces.Dict(offers=ListSpace(THREE, True)), spaces.Discrete(2), "a list"),
        (spaces.Dict(x=THREE, action_mask=spaces.MultiBinary(4)), spaces.MultiDiscrete([2, 2]), "a mask"),
    ],
)
def test_what_cannot_be_explained_gets_the_reason(observations, actions, reason):
    with pytest.raises(ConfigError, match=f"cannot be explained: .*{reason}"):
        table_of(actions, observations)
