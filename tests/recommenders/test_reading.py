import dataclasses
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ding_ext.core.errors import ConfigError
from ding_ext.recommenders.logs.reading import read_log
from ding_ext.recommenders.logs.settings import DataSettings
from tests.recommenders.tables import SMALL, read

HEADER, *ROWS = SMALL.splitlines()


def of_text(text, **settings):
    Path("log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read("log.csv", **settings)


def frame():
    return pd.read_csv(io.StringIO(SMALL), dtype={"session": str}, keep_default_na=False, na_values=[""])


def arrays(log):
    return {field.name: getattr(log, field.name) for field in dataclasses.fields(log) if field.name != "schema"}


def test_rows_become_steps():
    log = of_text(SMALL)
    assert log.lengths.tolist() == [1, 2]  # the sessions 7 and 007
    assert log.slate.tolist() == [[0, 2], [1, 0], [2, 1]]
    assert log.reward.tolist() == [4, 2.5, 0]
    assert log.propensity.tolist() == [[0.5, 1], [0.25, 0.5], [0.5, 0.5]]
    assert [feature.categories for feature in log.schema.parts["user"].features] == [None, ("NA", "=DE")]
    assert log.notes == ()

    obs = log.before(np.array([1, 2]))
    np.testing.assert_equal(obs["user"], {"age": [30, 30], "country": [0, 0]})
    assert [document["price"][0] for document in obs["doc"].values()] == [1.5, 2, 3]
    np.testing.assert_equal(obs["response"][1], {"click": [0, 1], "reward": [0, 2.5]})  # a session starts with none
    assert [document["price"][1] for document in obs["shown"]] == [2, 1.5]
    assert log.after(np.array([0]))["response"][1]["reward"] == [4]


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (SMALL.replace(",", ";"), {}),
        (SMALL.replace(",", "\t"), {}),
        (SMALL.replace(",", ", "), {}),
        (SMALL.replace(",", ";").replace(".", ","), {"decimal": ","}),
        ("\ufeff" + SMALL.replace("\n", "\r\n"), {}),
        (SMALL.encode("utf-16"), {"encoding": "utf-16"}),
        ("\n".join([HEADER.title().replace("_", " "), *ROWS]), {}),
        ("\n".join(["", HEADER, *ROWS[:3], "", ",,,,,,,,,", *ROWS[3:], ""]), {}),
        ("\n".join([HEADER, *ROWS[::-2], *ROWS[1::2]]), {}),
        (SMALL.replace(",,,,,", ",NULL,0,0,NULL,"), {}),
        (SMALL.replace("a,2,1,", "a,2.0,TRUE,"), {}),
        (SMALL.replace("7,1,", "7,2024-01-31 23:59:59 UTC,").replace("7,2,", "7,2024-02-01T00:00:00.5Z,"), {}),
        (SMALL.replace("7,1,", "7,1700000000000000001,").replace("7,2,", "7,1700000000000000002,"), {}),
        (SMALL.replace("session,step", "Visit,n"), {"columns": {"session": "visit", "step": "N"}}),
    ],
)
def test_files_as_people_save_them_give_the_same_log(text, settings):
    np.testing.assert_equal(arrays(of_text(text, **settings)), arrays(of_text(SMALL)))


def test_parquet_and_gzip_give_the_same_log():
    frame().to_csv("log.csv.gz", index=False)
    np.testing.assert_equal(arrays(read("log.csv.gz")), arrays(of_text(SMALL)))
    frame().astype({"item": "category", "click": "boolean"}).to_parquet("log.parquet")
    np.testing.assert_equal(arrays(read("log.parquet")), arrays(of_text(SMALL)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0,0,0.25", "0,0,0", r"row 3: propensity is '0', outside \(0, 1\]"),
        ("4,1,41", "4,1.2,41", "row 10: propensity is '1.2', outside"),
        ("007,1,b,1,0,0,0.25", "\n\n007,1,b,1,0,0,", "row 5: propensity is missing"),
        ("007,2,b", ",2,b", "row 6: session is missing"),
        ("7,1,b,,,,,41,=DE,2", "7,1,b,,,,,41,=DE,", "row 9: item_price is missing"),
        ("7,1,b,,,,,41,=DE,2", "7,1,b,,,,,41,=DE,two", "row 9: item_price is 'two', which is not a number"),
        ("7,1,b,,,,,41,=DE,2", "7,1,b,,,,,41,=DE,1e99", "row 9: item_price is '1e99', not a finite number"),
        (",30,", ',"30,5",', "row 2: user_age is '30,5', which is not a number.*data.decimal"),
        ("7,1,b,,,,,41", "7,1,b,,,,,42", "row 9: user_age is '42', but another row of its step differs"),
        ("007,2,c,1", "007,2,c,2", "row 7: its position repeats that of row 6"),
        ("007,2,c", "007,2,a", "row 7: its item repeats that of row 5"),
        ("007,2,c,1", "007,2,c,", "row 5: its step shows 1 items, but the log's slates have 2"),
        ("7,1,c,2", "7,1,c,-1", "row 10: position is '-1', not a whole number"),
        ("7,1,b,,,,", "7,1,b,,1,,", "row 9: click is '1', but the position is missing"),
        ("a,2,1,", "a,2,2,", "row 2: click is '2', not 0 or 1"),
        ("session,step", "session,turn", "data.columns.step=NAME"),
        ("step,item", "step,item_id", "no column item.*Did you mean item_id"),
        ("user_age", "CLICK", "two columns named click"),
        ("click,reward", "x,y", "no click and no reward"),
        ("=DE,3", "=DE", "Row #10: Expected 10 columns, got 9"),
        (SMALL.removeprefix(HEADER), "\n", "has no rows"),
        (SMALL, "", "Empty CSV file"),
    ],
)
def test_bad_input_is_refused_with_its_row(old, new, message):
    with pytest.raises(ConfigError, match=message):
        of_text(SMALL.replace(old, new))


def test_files_and_settings_that_do_not_fit_are_refused():
    with pytest.raises(ConfigError, match="Cannot read none.csv: No such file"):
        read("none.csv")
    with pytest.raises(ConfigError, match="Save it as UTF-8, or set data.encoding"):
        of_text(SMALL.replace("=DE", "é").encode("cp1252"))
    with pytest.raises(ConfigError, match="data.columns.reward=rewards: .* no such column. Did you mean reward"):
        of_text(SMALL, columns={"reward": "rewards"})
    with pytest.raises(ConfigError, match="data.columns.user_features: .* no column age"):
        of_text(SMALL, columns={"user_features": "age"})
    many = pd.DataFrame({"item": np.arange(10_001), "click": 0})
    with pytest.raises(ConfigError, match="item has 10,001 categories, and the limit is 1,000"):
        of_text(many.to_csv())
    with pytest.raises(ConfigError, match="10,001 candidates for a step, and the limit is 10,000"):
        of_text(many.assign(item_price=1).to_csv())


def test_without_unshown_rows_the_catalogue_is_on_offer():
    log, whole = of_text(frame().dropna().to_csv(index=False)), of_text(SMALL)
    np.testing.assert_equal(log.before(np.arange(3)), whole.before(np.arange(3)))
    assert log.slate.tolist() == whole.slate.tolist()
    assert "all 3 items" in log.notes[0]


def test_without_sessions_each_shown_row_is_a_step_in_any_order():
    rows = frame().drop(columns=["session", "propensity"])
    log = of_text(rows.to_csv(index=False))
    assert (log.lengths.tolist(), log.slate.shape, log.propensity) == ([1] * 6, (6, 1), None)
    assert sorted(zip(log.slate[:, 0], log.reward, strict=True)) == [(0, 0), (0, 2.5), (1, 0), (1, 0), (2, 0), (2, 4)]
    notes = ["No sessions", "No propensities", "No unshown candidates"]
    assert [note.partition(":")[0] for note in log.notes] == notes
    again = of_text(rows[::-1].to_csv(index=False))
    np.testing.assert_equal((again.before(np.arange(6)), again.slate), (log.before(np.arange(6)), log.slate))


def test_a_step_with_fewer_candidates_gets_a_mask():
    log = of_text(SMALL.replace("007,1,c,,,,,30,NA,3\n", ""))
    assert log.before(np.arange(3))["action_mask"].tolist() == [[1, 1, 1], [1, 1, 0], [1, 1, 1]]


def test_a_second_log_is_read_with_the_first_ones_codes():
    schema = of_text(SMALL).schema
    Path("later.csv").write_text(SMALL.replace("NA", "FR").replace("item_price", "cost"))
    with pytest.raises(ConfigError, match="no column item_price.*data.columns.item_features"):
        read_log(DataSettings(path="later.csv"), schema)
    later = read_log(DataSettings(path="later.csv", columns={"item_features": ["cost"]}), schema)
    assert later.user["country"].tolist() == [1, 2, 2]
    assert later.items["price"][:3].tolist() == [1.5, 2, 3]
    assert later.notes == ("user_country has categories that the policy never saw, such as 'FR'.",)


def test_listed_columns_are_read_even_beside_those_of_the_policys_own_names():
    schema = of_text(SMALL).schema
    frame().assign(cost=lambda rows: 10 * rows.item_price).to_csv("later.csv", index=False)
    later = read_log(DataSettings(path="later.csv", columns={"item_features": ["cost"]}), schema)
    assert later.items["price"][:3].tolist() == [15, 20, 30]
    assert later.notes == ("Columns not used: item_price.",)


def test_a_runs_own_pattern_puts_no_other_column_in_a_missing_ones_place():
    columns = {"item_features": "item_*"}
    schema = of_text(SMALL, columns=columns).schema
    Path("later.csv").write_text(SMALL.replace("item_price", "item_weight"))
    with pytest.raises(ConfigError, match="no column item_price"):
        read_log(DataSettings(path="later.csv", columns=columns), schema)


def test_a_parquet_column_of_lists_is_not_dropped_in_silence():
    frame().assign(user_embedding=[[0.5, 2]] * 9).to_parquet("log.parquet")
    (note,) = read("log.parquet").notes
    assert note.startswith("Columns of lists or records are not used: user_embedding.")


def test_a_misspelt_column_to_ignore_gets_a_note():
    assert of_text(SMALL, columns={"ignore": "user_agee"}).notes == (
        "data.columns.ignore: log.csv has no column user_agee. Did you mean user_age?",
    )
