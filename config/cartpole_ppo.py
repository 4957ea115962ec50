"""CartPole-v1: PPO."""

from easydict import EasyDict

main_config = EasyDict(
    exp_name="cartpole_ppo",
    max_env_step=300_000,
    eval_every=3_072,
    env=dict(env_id="CartPole-v1", collector_env_num=48, n_evaluator_episode=50, stop_value=495),
    policy=dict(
        discount_factor=0.985,
        model=dict(encoder_hidden_size_list=[64], activation="tanh", rescale_inputs=False),
        learn=dict(batch_size=384, learning_rate=2e-2, betas=(0.75, 0.99), epoch_per_collect=4),
        collect=dict(n_sample=768, gae_lambda=0.9),
    ),
)
create_config = EasyDict(
    env=dict(type="gymnasium", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_ppo"),
)
