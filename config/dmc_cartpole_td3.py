"""dm_control's cartpole, balance: TD3."""

from easydict import EasyDict

from ding_ext.exploration import AdditiveNoiseParameters

main_config = EasyDict(
    exp_name="dmc_cartpole_td3",
    max_env_step=150_000,
    eval_every=4_000,
    env=dict(
        domain="cartpole", task="balance", action_repeat=4, collector_env_num=8, n_evaluator_episode=5, stop_value=975
    ),
    policy=dict(
        exploration=AdditiveNoiseParameters(noise_schedule=0.1),
        nstep=3,
        random_collect_size=2_000,
        model=dict(encoder_hidden_size_list=[128, 128]),
        learn=dict(batch_size=128, learning_rate=1e-3, target_theta=0.02, update_per_collect=16, action_penalty=0.1),
        collect=dict(n_sample=32),
    ),
)
create_config = EasyDict(
    env=dict(type="dm_control", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_td3"),
)
