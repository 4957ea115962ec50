"""The Fetch arm, carrying a block to a goal that may be in the air. `auto` picks SAC with hindsight, on two cores."""

from easydict import EasyDict

main_config = EasyDict(exp_name="fetch_pick_and_place", env=dict(env_id="FetchPickAndPlace-v4"))
create_config = EasyDict(
    env=dict(type="gymnasium", import_names=["ding_ext.envs"]),
    env_manager=dict(overlap=True),
    policy=dict(type="auto"),
)
