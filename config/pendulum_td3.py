"""Pendulum-v1: TD3."""

from easydict import EasyDict

from ding_ext.exploration import AdditiveNoiseParameters

main_config = EasyDict(
    exp_name="pendulum_td3",
    max_env_step=100_000,
    eval_every=1_600,
    env=dict(env_id="Pendulum-v1", collector_env_num=16, n_evaluator_episode=32, stop_value=-170),
    policy=dict(
        exploration=AdditiveNoiseParameters(noise_schedule=0.1),
        discount_factor=0.98,
        nstep=3,
        random_collect_size=1_600,
        learn=dict(batch_size=128, learning_rate=5e-3, target_theta=0.05, update_per_collect=16),
        collect=dict(n_sample=64),
    ),
)
create_config = EasyDict(
    env=dict(type="gymnasium", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_td3"),
)
