"""Pendulum-v1: TD3."""

from easydict import EasyDict

from ding_ext.exploration import AdditiveNoiseParameters

main_config = EasyDict(
    exp_name="pendulum_td3",
    max_env_step=100_000,
    eval_every=2_400,
    env=dict(env_id="Pendulum-v1", collector_env_num=16, n_evaluator_episode=32, stop_value=-165),
    policy=dict(
        exploration=AdditiveNoiseParameters(noise_schedule=0.1),
        discount_factor=0.945,
        nstep=3,
        random_collect_size=704,
        model=dict(encoder_hidden_size_list=[48, 48], init_scale=1.4),
        learn=dict(
            optimizer="muon",
            batch_size=96,
            learning_rate=3.5e-2,
            betas=(0.62, 0.99),
            target_theta=0.19,
            update_per_collect=11,
            action_penalty=0.09,
        ),
        collect=dict(n_sample=64),
    ),
)
create_config = EasyDict(
    env=dict(type="gymnasium", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_td3"),
)
