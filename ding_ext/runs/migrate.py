"""Bringing the files of an older format up to this one. No other code knows that there were others."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ding_ext.runs.files import FORMAT, check_format
from ding_ext.settings import text
from ding_ext.settings.loading import read_tree
from ding_ext.tables.keys import keys_of
from ding_ext.tables.names import fold

Tree = dict[str, Any]
_LOG_SPACES, _LOG_PARTS = "ding_ext.logs:LogSpaces", ("user", "item", "response")
_NEVER_OF_SLATEQ = {
    "normalize_observations", "relative_goals", "curiosity", "recurrent", "encoder", "encoder_kwargs", "grid_codes"
}  # fmt: skip


def upgrade_config(tree: Tree, path: Path | str = "The config") -> Tree:
    """Changes a stored config in place. One that a person wrote has no format, and stays as it is."""
    if "format" in tree:
        check_format(tree["format"], path)
    env, policy = tree.get("env"), tree.get("policy")
    spelt_out = {"module_path", "checkpoint_seconds"} <= tree.keys()  # as formats 1 and 2 were, without a number
    if "format" in tree or not (spelt_out and isinstance(env, dict) and isinstance(policy, dict)):
        return tree
    if "eval_share" not in tree:  # format 1, whose weights know no limit to bounds
        env.setdefault("largest_bound", None)
    env["ignore_obs"] = ["*"]  # the weights never read text or lists
    if env.get("max_eval_steps") == 2_000:  # where `auto` cut episodes short
        del env["max_eval_steps"]
    if env.get("type") == "gymnasium":
        env["info_mask"] = bool(env.get("info_mask"))
    if env.get("type") == _LOG_SPACES:  # an env in name only, whose settings held the log's categories
        env["type"] = "log"
        for key in *_LOG_PARTS, "flatten_obs", "rescale_actions":
            env.pop(key, None)
    if isinstance(tree.get("data"), dict):
        tree["data"]["holdout_by"] = "session"
    if policy.get("type") == "slateq":
        for section in policy, policy.get("model", {}):
            for key in _NEVER_OF_SLATEQ:
                section.pop(key, None)
    tree["format"] = FORMAT
    return tree


def log_record(config_file: Path) -> Tree | None:
    """What log.pt holds now. Format 2 kept the features in config.yaml, and neither catalogue nor fingerprints."""
    tree = read_tree(config_file)
    if "format" in tree or not isinstance(tree.get("data"), dict):
        return None

    def feature(column: str, categories: list[str] | None) -> Tree:
        is_coded = categories == [str(code) for code in range(len(categories or ()))]
        return {"column": column, "keys": categories and keys_of(categories), "has_spare": not is_coded}

    env, features = tree["env"], None
    if env["type"] == _LOG_SPACES:
        features = {part: [feature(**each) for each in env[part]] for part in _LOG_PARTS}
    id_column = fold(tree["data"]["columns"]["item"] or "item")
    return {"features": features, "id_column": id_column, "ids": "[]", "items": [[], []], "learned": None}


def upgrade_log_record(record: Tree) -> Tree:
    """Format 3 hashed the learned steps at one precision."""
    if record["format"] == 3 and record["learned"]:
        record["learned"][1:3] = (hashes[None] for hashes in record["learned"][1:3])
    return record


def upgrade_checkpoint(checkpoint: Tree, config_file: Path) -> Tree:
    """All but the trainer's snapshot, whose parts can only be told beside a new one."""
    if checkpoint["format"] >= 3:
        return checkpoint
    if "config" in checkpoint:
        config = text.parse(checkpoint["config"], "a checkpoint's config")
    else:  # format 1 kept it only in config.yaml
        config = read_tree(config_file) if config_file.is_file() else {}
    work = {"eval_work": checkpoint["eval_work"][0]} if "eval_work" in checkpoint else {}  # best.pt has none
    return checkpoint | work | {"config": text.dump(upgrade_config(config))}


def upgrade_snapshot(checkpoint: Tree, fresh: Tree, policy: Any) -> Tree:
    """The trainer's snapshot in last.pt. `fresh` is that of a new trainer with this `policy`."""
    saved = checkpoint["trainer"]
    if checkpoint["format"] == FORMAT:
        return saved
    if "figures" in saved["envs"]:  # RecSim's name for them
        saved["envs"]["metrics"] = saved["envs"].pop("figures")
    if checkpoint["format"] == 3:
        return _completed(saved, fresh | {"envs": {}})
    if "returns" not in saved:  # format 1 did not count what the open episodes had earned
        saved["returns"] = fresh["returns"] | {"running": np.full_like(fresh["returns"]["running"], np.nan)}
    if "networks" in fresh["policy"]:
        saved["policy"] = _with_parts(saved["policy"], checkpoint["weights"], policy)
    return _completed(saved, fresh | {"envs": {}})


def _with_parts(old: Tree, weights: Mapping[str, np.ndarray], policy: Any) -> Tree:
    """A learner's state was flat, and named after its attributes."""
    state = old | {"networks": {"updates": old["updates"], "losses": old["losses"]}}
    state["networks"]["parts"] = _network_parts(old, weights, policy)
    state["rewards"] = {"open_returns": old["open_returns"]} if "open_returns" in old else {}
    if "rollout" in old:
        state["source"] = {"steps": [_rollout_step(step) for step in old["rollout"]]}
    if "replay" in old and not hasattr(policy.source, "replay"):  # a log is now drawn from directly
        return state | {"source": {"rounds": old["rounds"]}, "pending": None}
    if "replay" in old:
        state["source"] = {name: old[name] for name in ("replay", "rounds", "first_outcome", "signals") if name in old}
        state["source"]["warm"] = old["env_steps"] >= policy.settings.random_collect_size
        _upgrade_replay(old["replay"], policy)
    if "pending" in old:  # SlateQ scaled its rewards before it stored them
        for columns in old["replay"]["ring"]["arrays"], old["pending"] or {}:
            if "reward" in columns:
                columns["reward"] = columns["reward"] / np.float32(policy.settings.reward_scale)
    return state


def _rollout_step(step: Tree) -> Tree:
    values = {"value": step["value"][:, None]} if "value" in step else {}
    return step | values | {"live": np.ones_like(step["done"])}


def _network_parts(old: Tree, weights: Mapping[str, np.ndarray], policy: Any) -> Tree:
    """Optimisers and targets that were no attribute of their own stood last in `nested`, in today's order."""
    found, unnamed = {}, []
    for name, part in policy.networks.parts().items():
        if name in policy.networks.weights:
            found[name] = {key: weights.get(f"{name}.{key}", array) for key, array in part.state_dict().items()}
        elif attribute := next((known for known in _attribute_names(part, policy) if known in old), None):
            found[name] = old[attribute]
        else:
            unnamed.append(name)
    return found | dict(zip(reversed(unnamed), reversed(old.get("nested", [])), strict=False))


def _attribute_names(part: object, policy: object) -> Iterator[str]:
    """What is `critics.target` now was `critics_target`, and `model.actor_optimizer` was `actor_optimizer`."""
    attributes = {name.lstrip("_"): value for name, value in vars(policy).items()}
    yield from (name for name, value in attributes.items() if value is part)
    for holder in "critics", "model":
        inner = getattr(attributes.get(holder), "__dict__", {})
        yield from (f"{at}{name}" for name, value in inner.items() if value is part for at in (f"{holder}_", ""))


def _upgrade_replay(state: Tree, policy: Any) -> None:
    arrays, ring = state["ring"]["arrays"], policy.source.replay.ring
    arrays["idle"] = np.zeros(len(arrays["reward"]), bool)
    if "weight" in arrays:  # format 1's name for it
        arrays["bootstrap_mask"] = arrays.pop("weight")
    if "pictures" in ring.columns and "pictures" not in arrays:  # format 1 held whole observations twice
        pixels = ring.columns["pictures"].shape[1]
        arrays["pictures"], arrays["obs"] = np.split(arrays["obs"], [pixels], axis=1)
        after, arrays["next_obs"] = np.split(arrays["next_obs"], [pixels], axis=1)
        state["next_pictures"] = {"rows": np.arange(len(after)), "pictures": after.astype(np.uint8)}


def _completed(old: Any, fresh: Any) -> Any:
    """State that is newer than a checkpoint starts as it does in a new run."""
    if not (isinstance(old, dict) and isinstance(fresh, dict)):
        return old
    return fresh | {key: _completed(value, fresh.get(key)) for key, value in old.items()}
