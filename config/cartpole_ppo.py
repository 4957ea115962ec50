"""CartPole-v1: PPO."""

from easydict import EasyDict

main_config = EasyDict(
    exp_name="cartpole_ppo",
    max_env_step=200_000,
    eval_every=2_048,
    env=dict(env_id="CartPole-v1", collector_env_num=16, n_evaluator_episode=20, stop_value=495),
    policy=dict(
        discount_factor=0.98,
        model=dict(encoder_hidden_size_list=[64], activation="tanh", rescale_inputs=False),
        learn=dict(batch_size=256, learning_rate=1e-2, epoch_per_collect=10),
        collect=dict(n_sample=512, gae_lambda=0.8),
    ),
)
create_config = EasyDict(
    env=dict(type="gymnasium", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_ppo"),
)
