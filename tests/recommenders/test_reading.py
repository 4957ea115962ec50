import dataclasses
import gzip
import io
import uuid
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from ding_ext.core.errors import ConfigError
from ding_ext.recommenders.logs import reading
from ding_ext.recommenders.logs.holdout import held_out
from ding_ext.recommenders.logs.settings import DataSettings
from ding_ext.tables import files
from tests.recommenders.tables import SMALL, read

HEADER, *ROWS = SMALL.splitlines()
LEFT_OUT = "schema", "time", "fingerprints"  # which follow how steps are named


def of_text(text, **settings):
    Path("log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read("log.csv", **settings)


def frame():
    return pd.read_csv(io.StringIO(SMALL), dtype={"session": str}, keep_default_na=False, na_values=[""])


def arrays(log):
    return {field.name: getattr(log, field.name) for field in dataclasses.fields(log) if field.name not in LEFT_OUT}


def test_rows_become_steps():
    log = of_text(SMALL)
    assert log.lengths.tolist() == [1, 2]  # the sessions 7 and 007
    assert log.slate.tolist() == [[0, 2], [1, 0], [2, 1]]
    assert log.reward.tolist() == [4, 2.5, 0]
    assert log.propensity.tolist() == [[0.5, 1], [0.25, 0.5], [0.5, 0.5]]
    age, country = log.schema.parts["user"].features
    assert (age.keys, country.codes(["=DE", "FR", "NA"]).tolist()) == (None, [1, 2, 0])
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
        ("sep=;\r\n" + SMALL.replace(",", ";"), {}),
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


def test_parquet_and_packed_files_give_the_same_log():
    frame().to_csv("log.csv.gz", index=False)
    np.testing.assert_equal(arrays(read("log.csv.gz")), arrays(of_text(SMALL)))
    Path("LOG.CSV.GZ").write_bytes(gzip.compress(SMALL.encode()))
    with zipfile.ZipFile("log.zip", "w") as archive:
        archive.writestr("export/log.csv", SMALL)
    for name in "LOG.CSV.GZ", "log.zip":
        np.testing.assert_equal(arrays(read(name)), arrays(of_text(SMALL)))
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
        ("=DE,3", "=DE", "line 10: it has 9 cells, and the header in line 1 has 10"),
        ("0.25,30,NA,2", '0.25,30,NA,"2', "line 3: a quote .* is not closed"),  # in the last column, no cell is missed
        ("007,2,a", '007,2,"a', "line 5: a quote .* is not closed"),
        (",NA,", ',"NA,', "line 2: a quote .* is not closed"),  # which the next line closes
        (",1.5\n", ",1.240\n", "row 2: item_price is '1.240', which may be a fraction or thousands"),
        ("007,2,b", "007,2,B", "row 6: item is 'B', and 'b' in row 3: they differ only in letter case"),
        ("\n7,1,c", "\n7.0,1,c", "row 10: session is '7.0', and '7' in row 8"),
        ("=DE", "NULL", "row 8: user_country is 'NULL', which stands for a missing value"),
        (SMALL.removeprefix(HEADER), "\n", "has no rows"),
        (SMALL, "", "is empty"),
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
    with zipfile.ZipFile("two.zip", "w") as archive:
        archive.writestr("monday.csv", SMALL)
        archive.writestr("tuesday.csv", SMALL)
    with pytest.raises(ConfigError, match="a zip must hold one CSV file"):
        read("two.zip")
    with pytest.raises(ConfigError, match="save it as CSV"):
        read("log.xlsx")


def test_a_log_past_the_limits_is_refused(monkeypatch):
    monkeypatch.setattr(reading, "MAX_ITEMS", 2)
    with pytest.raises(ConfigError, match="has 3 items, and the limit is 2"):
        of_text(SMALL)
    monkeypatch.setattr(files, "MAX_ROWS", 8)
    frame().to_parquet("log.parquet")
    for name in "log.csv", "log.parquet":
        with pytest.raises(ConfigError, match="too large.* 9 rows or more. The limits are 8 rows"):
            read(name)


@pytest.mark.parametrize("form", ["{} kr", "kr {}", "€{}", "{} USD", "{}kr", "{} years", "{},-"])
def test_a_number_with_a_unit_is_never_taken_for_a_category(form):
    with pytest.raises(ConfigError, match="row 2: item_price is .* which is not a number"):
        of_text(frame().assign(item_price=lambda rows: rows.item_price.map(form.format)).to_csv(index=False))


def test_what_may_be_a_slip_is_read_once_the_user_has_said_what_it_is():
    thousands = SMALL.replace(",1.5\n", ",1.240\n")
    assert of_text(thousands, decimal=".").items["price"][0] == np.float32(1.24)
    assert (
        of_text(SMALL.replace(",", ";").replace(".", ",").replace("1,5", "1.240"), decimal=",").items["price"][0]
        == 1240
    )
    assert of_text(SMALL.replace(",b,", ",A,"), verbatim="item").ids == ["A", "a", "c"]
    assert of_text(SMALL.replace("=DE", '"two\nlines"')).lengths.tolist() == [1, 2]
    assert of_text(SMALL.replace("NA", "18-24").replace("=DE", "5G")).user["country"].tolist() == [0, 1, 1]


def test_parquets_uuids_are_ids():
    ids = {name: uuid.UUID(int=2**127 + index) for index, name in enumerate("abc")}
    items = pa.array([ids[name].bytes for name in frame().item], pa.binary(16))
    table = pa.Table.from_pandas(frame().drop(columns="item"))
    for column in items, items.cast(pa.uuid()):
        pa.parquet.write_table(table.append_column("item", column), "log.parquet")
        assert read("log.parquet").ids == [str(each) for each in ids.values()]


def test_ids_that_were_stored_as_floats_keep_their_digits_or_are_refused():
    barcodes = frame().item.map({"a": 4006381333932, "b": 96385074, "c": 4006381333930})
    whole = frame().assign(item=barcodes, session=frame().session.str.len() * 10**11, user_id=10**12 + frame().user_age)
    whole.to_parquet("whole.parquet")
    whole.astype(dict.fromkeys(["item", "session", "user_id"], float)).to_parquet("log.parquet")
    log, expected = read("log.parquet"), read("whole.parquet")
    assert log.ids == ["96385074", "4006381333930", "4006381333932"]
    np.testing.assert_equal((arrays(log), log.fingerprints), (arrays(expected), expected.fingerprints))
    for lossy in barcodes.astype(np.float32), barcodes * 1e6:
        whole.assign(item=lossy).to_parquet("log.parquet")
        with pytest.raises(ConfigError, match="row 1: item is .* may have lost digits"):
            read("log.parquet")
    with pytest.raises(ConfigError, match="row 3: item is '4.00638E.12', an id that may have lost digits"):
        of_text(SMALL.replace(",b,", ",4.00638E+12,"))


def test_an_item_whose_price_changed_is_one_item_at_its_latest_price():
    log = of_text("date,item,click,item_price\n2024-01-02,a,1,5\n2024-01-01,a,0,9\n2024-01-01,b,0,7\n")
    assert (log.ids, log.items["price"][log.latest].tolist()) == (["a", "b"], [5, 7])
    assert sorted(zip(log.items["price"][log.shown[:, 0]], log.reward, strict=True)) == [(5, 1), (7, 0), (9, 0)]


def test_the_hold_out_is_by_time_and_else_by_user_and_else_by_session():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"session": range(300), "item": 0, "click": 0, "user_id": np.arange(300) % 60})
    table["timestamp"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.permutation(300), "h")

    def held(rows, **settings):
        return held_out(of_text(rows.to_csv(index=False)), DataSettings(path="log.csv", **settings), seed=0)

    def parts_users(chosen):
        return bool(set(table.user_id[chosen]) & set(table.user_id[~chosen]))

    np.testing.assert_equal(held(table), (table.timestamp.rank() > 240).to_numpy())
    by_user, by_session = held(table.drop(columns="timestamp")), held(table, holdout_by="session")
    assert (by_user.sum(), parts_users(by_user), by_session.sum(), parts_users(by_session)) == (60, False, 60, True)
    with pytest.raises(ConfigError, match="Set data.columns.time"):
        held(table.drop(columns="timestamp"), holdout_by="time")


def test_without_unshown_rows_the_catalogue_is_on_offer():
    log, whole = of_text(frame().dropna().to_csv(index=False)), of_text(SMALL)
    np.testing.assert_equal(log.before(np.arange(3)), whole.before(np.arange(3)))
    assert log.slate.tolist() == whole.slate.tolist()
    assert (log.offers_catalogue, whole.offers_catalogue) == (True, False)


def test_without_sessions_each_shown_row_is_a_step_in_any_order():
    rows = frame().drop(columns=["session", "propensity"])
    log = of_text(rows.to_csv(index=False))
    assert (log.lengths.tolist(), log.slate.shape, log.propensity) == ([1] * 6, (6, 1), None)
    assert sorted(zip(log.slate[:, 0], log.reward, strict=True)) == [(0, 0), (0, 2.5), (1, 0), (1, 0), (2, 0), (2, 4)]
    assert [note.partition(":")[0] for note in log.notes] == ["No sessions"]
    again = of_text(rows[::-1].to_csv(index=False))
    np.testing.assert_equal((again.before(np.arange(6)), again.slate), (log.before(np.arange(6)), log.slate))


def test_a_step_with_fewer_candidates_gets_a_mask():
    log = of_text(SMALL.replace("007,1,c,,,,,30,NA,3\n", ""))
    assert log.before(np.arange(3))["action_mask"].tolist() == [[1, 1, 1], [1, 1, 0], [1, 1, 1]]


def test_a_second_log_is_read_with_the_first_ones_codes():
    schema = of_text(SMALL).schema
    Path("later.csv").write_text(SMALL.replace("NA", "FR").replace("item_price", "cost"))
    with pytest.raises(ConfigError, match="no column item_price.*data.columns.item_features"):
        read("later.csv", schema)
    later = read("later.csv", schema, columns={"item_features": ["cost"]})
    assert later.user["country"].tolist() == [1, 2, 2]
    assert later.items["price"][:3].tolist() == [1.5, 2, 3]


def test_listed_columns_are_read_even_beside_those_of_the_policys_own_names():
    schema = of_text(SMALL).schema
    frame().assign(cost=lambda rows: 10 * rows.item_price).to_csv("later.csv", index=False)
    later = read("later.csv", schema, columns={"item_features": ["cost"]})
    assert later.items["price"][:3].tolist() == [15, 20, 30]
    assert later.notes == ("Columns not used: item_price.",)


def test_a_runs_own_pattern_puts_no_other_column_in_a_missing_ones_place():
    columns = {"item_features": "item_*"}
    schema = of_text(SMALL, columns=columns).schema
    Path("later.csv").write_text(SMALL.replace("item_price", "item_weight"))
    with pytest.raises(ConfigError, match="no column item_price"):
        read("later.csv", schema, columns=columns)


def test_a_parquet_column_of_lists_is_not_dropped_in_silence():
    frame().assign(user_embedding=[[0.5, 2]] * 9).to_parquet("log.parquet")
    (note,) = read("log.parquet").notes
    assert note.startswith("Columns of lists or records are not used: user_embedding.")


def test_a_misspelt_column_to_ignore_gets_a_note():
    assert of_text(SMALL, columns={"ignore": "user_agee"}).notes == (
        "data.columns.ignore: log.csv has no column user_agee. Did you mean user_age?",
    )
