"""Large catalogues, `recommend`, exports, and what a run keeps of its log."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

import ding_ext
from benchmarks.shops import Catalogue, Shelf
from ding_ext.cli import main
from ding_ext.core.errors import ConfigError
from ding_ext.core.trees import at_path
from ding_ext.recommenders.logs.answers import from_candidates, from_catalogue
from ding_ext.recommenders.logs.choices import Chooser
from ding_ext.recommenders.two_tower import passes
from ding_ext.sources import resolve
from tests.recommenders.tables import eager, shop

pytestmark = pytest.mark.filterwarnings("ignore::ding_ext.core.errors.Notice")
LEARNERS = {
    "two_tower": {"max_env_step": 1024, "policy.learn.batch_size": 128},
    "auto": {"max_env_step": 1024, "policy.learn.batch_size": 32},
}  # SlateQ, for sessions
SHOP = Catalogue(items=600, genres=4)


@pytest.fixture(autouse=True)
def short_fits(monkeypatch):
    monkeypatch.setattr(passes, "_MOST_UPDATES", 1)


def trained(table, name="run", **overrides):
    table.to_csv(f"{name}.csv", index=False)
    ding_ext.train({"data": f"{name}.csv"}, overrides, name)
    return ding_ext.load_policy(name)


@pytest.fixture(scope="module")
def shop_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    SHOP.log(20_000).to_csv(folder / "log.csv", index=False)
    ding_ext.train({"data": str(folder / "log.csv")}, {"policy.learn.batch_size": 2048}, folder / "run")
    return folder / "run"


def sessions(count, seed=0, items=("ært", "007", "7", "tea & jam")):
    """With a header, ids and people as a shop might have them."""
    table, rng = shop(count, seed), np.random.default_rng(seed)
    table["item"] = np.array(items)[rng.integers(len(items), size=len(table))]
    table["User Email"] = "søren" + (table.session % 7).astype(str) + "@example.com"
    return table.assign(user_phone=4_712_345 + table.session, response_note=np.where(table.click, "kept-it", "no-way"))


@pytest.mark.slow
def test_a_large_catalogue_is_learned_with_embeddings(shop_run):
    assert SHOP.value(ding_ext.load_policy(shop_run), users=100) > 0.3 > SHOP.best_single_item()
    result = json.loads((shop_run / "result.json").read_text())
    assert result["estimated"] and result["episodes"] == 4000 and result["verdict"] == "not_shown"


@pytest.mark.slow
@pytest.mark.parametrize("kind", [{}, {"slots": 2}, {"price": 3}, {"steps": 3}])
def test_an_item_that_was_kept_for_eager_users_is_not_taken_for_the_best(kind, monkeypatch):
    monkeypatch.setattr(passes, "_MOST_UPDATES", 400)
    table = eager(10_000, **kind)
    assert table.groupby("item")[table.columns[-1] if "price" in kind else "click"].mean().idxmax() == "a"
    assert trained(table, max_env_step=20_000).recommend({}, 1) != ["a"]


def test_recommend_takes_ids_and_rows_and_ranks_a_new_item_by_its_columns(shop_run):
    policy, user = ding_ext.load_policy(shop_run), {"User Taste": "likes-2", "user_age": "30", "other": None}
    everything = policy.recommend(user, len(policy.recommender.record.ids))
    assert policy.recommend(user, 3) == everything[:3] and len(set(everything)) == len(everything)
    assert policy.recommend(user, 2, [everything[9], everything[4], everything[9]]) == [everything[4], everything[9]]
    new = [{"item": f"new-{genre}", "item_genre": f"genre-{genre}", "item_price": 20} for genre in range(5)]
    assert (
        policy.recommend(user, 1, [everything[-1], *new]) == policy.recommend(user, 1, pd.DataFrame(new)) == ["new-2"]
    )
    assert len(policy.recommend(user | {"User Taste": "never seen"}, 5)) == 5


@pytest.mark.parametrize(
    ("user", "k", "candidates", "message"),
    [
        ({"user_age": 30}, 1, None, "The user needs the column user_taste"),
        ({"user_taste": "a", "user_age": "old"}, 1, None, "user_age='old': should be a finite number"),
        ({"user_taste": "a", "user_age": None}, 1, None, "user_age=None: should be a finite number"),
        (None, 0, None, "k=0: should be a whole number from 1"),
        (None, 3, ["sku-1", "sku-2"], "k=3: .* the 2 candidates"),
        (None, 1, [], "candidates is empty"),
        (None, 1, ["sku-x"], "sku-x is not in the catalogue, and its row needs the column item_genre"),
    ],
)
def test_recommend_names_what_is_wrong(shop_run, user, k, candidates, message):
    with pytest.raises(ValueError, match=message):
        ding_ext.load_policy(shop_run).recommend(user or {"user_taste": "a", "user_age": 30}, k, candidates)


@pytest.mark.slow
def test_an_estimate_is_of_the_runs_own_catalogue_and_never_from_its_own_rows(shop_run, capsys):
    def estimate(table, *overrides):
        table.to_parquet("later.parquet")
        assert main(["estimate", str(shop_run), "--data", "later.parquet", "--json", *overrides]) == 0
        return json.loads(capsys.readouterr().out)["step_reward"]

    assert (
        "learned from this log"
        in estimate(pd.read_csv(shop_run.parent / "log.csv").assign(session=lambda rows: -1 - rows.session))["reason"]
    )
    policy = ding_ext.load_policy(shop_run)
    tastes = ({"user_taste": f"likes-{taste}", "user_age": age} for taste in range(4) for age in range(18, 68))
    favourites = np.isin(SHOP.ids, [policy.recommend(user, 1)[0] for user in tastes])
    found = estimate(SHOP.log(8000, 1, favourites / favourites.sum()))
    assert abs(found["value"] - SHOP.value(policy)) < found["high"] - found["low"] < 0.15
    others = ~favourites & (np.arange(600) < 12)
    assert "never showed" in estimate(later := SHOP.log(8000, 2, others / others.sum()))["reason"]
    assert estimate(later, "data.catalogue=log")["value"] > 0


def test_what_a_click_earns_counts():
    table = Shelf(items=4).log(3000)
    dear = table.groupby("item").click.mean().idxmin()
    policy = trained(
        table.assign(reward=table.click * np.where(table.item == dear, 100, 5)),
        **{"data.holdout": 0, "policy.learn.batch_size": 512},
    )
    assert {policy.recommend({"user_segment": segment}, 1)[0] for segment in "abc"} == {str(dear)}


@pytest.mark.slow
@pytest.mark.parametrize("learner", LEARNERS)
def test_the_exported_file_answers_as_recommend_does_and_no_file_holds_a_persons_values(learner):
    policy = trained(sessions(200), **LEARNERS[learner], **{"policy.type": learner})
    assert main(["export", "run", "-o", "run/shop.onnx", "-k", "3"]) == 0
    emails = [f"søren{index}@example.com" for index in range(9)] * 2  # two of them are new
    feed = {"User Email": np.array(emails), "user_fan": np.arange(18) // 9, "user_phone": np.full(18, 4_712_400)}
    feed |= {name: feed[name].astype(np.float32) for name in ("user_fan", "user_phone")}
    (items,) = onnxruntime.InferenceSession("run/shop.onnx").run(["items"], feed)
    assert items.tolist() == [policy.recommend(user, 3) for user in pd.DataFrame(feed).to_dict("records")]
    assert len({tuple(row) for row in items[:9]}) > 1 and set(items.ravel()) <= {"ært", "007", "7", "tea & jam"}

    for texts in [f"\u00a0 {email}\t\n" for email in emails], [" ", ""] * 9:
        feed["User Email"] = np.array(texts)
        (items,) = onnxruntime.InferenceSession("run/shop.onnx").run(["items"], feed)
        assert items.tolist() == [policy.recommend(user, 3) for user in pd.DataFrame(feed).to_dict("records")]

    feed["user_fan"][0], session = np.nan, onnxruntime.InferenceSession("run/shop.onnx")
    assert session.run(["items"], feed)[0].tolist() == [[""] * 3, *items[1:].tolist()]
    assert json.loads(session.get_modelmeta().custom_metadata_map["inputs"]) == {name: [name] for name in feed}

    assert main(["report", "run"]) == 0
    phones = np.float32([4_712_345, 4_712_346, 4_712_347])
    for path in filter(Path.is_file, Path("run").rglob("*")):
        content = path.read_bytes()
        assert b"example.com" not in content and b"kept-it" not in content, path
        assert not any(phone.tobytes() in content for phone in phones), path
        assert path.suffix in (".pt", ".onnx") or b"jam" not in content, path


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_log_with_no_user_columns_exports(learner):
    policy = trained(shop(30).drop(columns="user_fan"), **LEARNERS[learner], **{"policy.type": learner})
    assert ding_ext.export("run", "shop.onnx") == {"inputs": [], "outputs": ["items"]}
    assert onnxruntime.InferenceSession("shop.onnx").run(None, {})[0].tolist() == [policy.recommend({}, 1)]


@pytest.mark.parametrize(
    "overrides",
    [
        LEARNERS["two_tower"] | {"policy.type": "two_tower"},
        LEARNERS["auto"],
        LEARNERS["auto"] | {"policy.document_hidden_size_list": [4]},
    ],
)
def test_init_from_keeps_what_each_category_meant(overrides):
    overrides = overrides | {"data.holdout": 0}
    earlier = trained(sessions(60), "earlier", **overrides)
    later = sessions(60, 1, items=("0", "1", "2", "7", "ært")).replace("søren0@example.com", "al@example.com")
    later.assign(response_note=later.response_note.replace("no-way", "nay")).to_csv("later.csv", index=False)
    own = {key: value for key, value in overrides.items() if key != "policy.type"}  # `auto` follows the earlier run
    plan = resolve({"data": "later.csv"}, own | {"init_from": "earlier"})
    policy = plan.make_trainer().policy
    plan.source.equip(policy)
    assert policy.recommender.record.ids == ["0", "1", "2", "7", "ært"]

    def log_odds(recommender, email):
        user = recommender._encode("user", [{"user_email": email, "user_fan": 1, "user_phone": 4_712_400}])
        items = recommender._encode("item", [{"item": item} for item in ("7", "ært", "tea & jam", "0")])
        with torch.no_grad():
            return (recommender.ranker.users(user)[0] @ recommender.ranker.items(items)[0].T).numpy()

    for email in "søren0@example.com", "søren3@example.com", "al@example.com":
        np.testing.assert_allclose(log_odds(policy.recommender, email), log_odds(earlier.recommender, email), atol=1e-4)
    shutil.copy("earlier/ckpt/best.pt", "alone.pt")
    with pytest.raises(ConfigError, match="needs the earlier run's folder"):
        ding_ext.train({"data": "later.csv"}, overrides | {"init_from": "alone.pt"})


def test_slateq_picks_the_same_from_a_catalogue_as_from_its_observations():
    Shelf(items=6, slots=2).log(300).eval("step = session % 5\nsession = session // 5").to_csv("log.csv", index=False)
    plan = resolve({"data": "log.csv"})
    policy, log = plan.make_trainer().policy.for_evaluation(0), plan.source.log
    expected = from_candidates(log, Chooser(policy, plan.task), lambda: None)
    np.testing.assert_equal(from_catalogue(log, policy, plan.source.record, lambda: None), expected)
    assert len(np.unique(expected, axis=0)) > 3


def test_slateq_refuses_a_catalogue_that_needs_embeddings():
    SHOP.log(5000).drop(columns=["item_genre", "item_price"]).to_csv("log.csv", index=False)
    with pytest.raises(ConfigError, match="without embeddings.*Use policy.type=two_tower"):
        resolve({"data": "log.csv"}, {"policy.type": "slateq"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scenario", "overrides"),
    [
        ("interest_evolution", {}),
        ("interest_exploration", {"policy.slate_selection": "greedy", "policy.document_hidden_size_list": [4]}),
        ("long_term_satisfaction", {"policy.slate_selection": "top_k", "policy.click_history": False}),
    ],
)
def test_slateq_from_a_simulator_exports(scenario, overrides):
    short = {"max_env_step": 512, "env.n_evaluator_episode": 2, "env.max_episode_steps": 5, "env.slate_size": 3}
    ding_ext.train(None, short | overrides, "run", env=f"recsim/{scenario}")
    assert ding_ext.export("run", "slateq.onnx")["outputs"] == ["action", "next_state"]
    policy, session = ding_ext.load_policy("run"), onnxruntime.InferenceSession("slateq.onnx")
    envs, memory = ding_ext.make_env("recsim", scenario=scenario, slate_size=3).make_twin(50), None
    envs.reset(1)
    for _ in range(3):
        slates, extras = policy.compute_actions(envs.obs, memory)
        feed = {"state": np.zeros_like(extras["state"]) if memory is None else memory}
        for name in {node.name for node in session.get_inputs()} - {"state"}:
            path = [int(key) if name.startswith("response") and key.isdigit() else key for key in name.split(".")]
            feed[name] = at_path(envs.obs, path)
        action, memory = session.run(None, feed)
        np.testing.assert_equal(action, slates)
        np.testing.assert_allclose(memory, extras["state"], rtol=1e-5, atol=1e-5)
        envs.step(slates)
