"""The Fetch arm, pushing a block to a goal on the table. `auto` picks SAC with hindsight, on two cores."""

from easydict import EasyDict

main_config = EasyDict(exp_name="fetch_push", env=dict(env_id="FetchPush-v4"))
create_config = EasyDict(
    env=dict(type="gymnasium", import_names=["ding_ext.envs"]),
    env_manager=dict(overlap=True),
    policy=dict(type="auto"),
)
