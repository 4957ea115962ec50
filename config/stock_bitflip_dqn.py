"""4-bit BitFlip: DI-engine's own DQN. `ding -m serial` runs this file too."""

from easydict import EasyDict

main_config = EasyDict(
    exp_name="stock_bitflip_dqn",
    max_env_step=30_000,
    env=dict(n_bits=4, collector_env_num=8, evaluator_env_num=8, n_evaluator_episode=64, stop_value=0.98),
    policy=dict(
        model=dict(obs_shape=8, action_shape=4, encoder_hidden_size_list=[128, 64]),
        discount_factor=0.8,
        learn=dict(batch_size=128, learning_rate=2e-3, update_per_collect=8, target_update_freq=50),
        collect=dict(n_sample=64),
        eval=dict(evaluator=dict(eval_freq=100)),
        other=dict(eps=dict(type="linear", start=1.0, end=0.1, decay=3_000)),
    ),
)
create_config = EasyDict(
    env=dict(type="bitflip", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="dqn"),
)
