"""Pendulum-v1: PPO with a Gaussian policy."""

from easydict import EasyDict

main_config = EasyDict(
    exp_name="pendulum_ppo",
    max_env_step=500_000,
    eval_every=8_192,
    env=dict(env_id="Pendulum-v1", collector_env_num=16, n_evaluator_episode=32, stop_value=-170),
    policy=dict(
        discount_factor=0.95,
        learn=dict(batch_size=256, learning_rate=3e-3, grad_clip_value=0.5),
        collect=dict(n_sample=2_048, gae_lambda=0.9),
    ),
)
create_config = EasyDict(
    env=dict(type="gymnasium", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_ppo"),
)
