"""100-bit BitFlip, twice the largest in the hindsight paper."""

from easydict import EasyDict

from ding_ext.exploration import EGreedyParameters, LinearSchedule

main_config = EasyDict(
    exp_name="bitflip_large",
    max_env_step=8_000_000,
    eval_every=102_400,
    env=dict(n_bits=100, collector_env_num=64, n_evaluator_episode=512, stop_value=0.975),
    policy=dict(
        exploration=EGreedyParameters(epsilon_schedule=0.01),
        her=dict(strategy="future", probability=0.85),
        discount_factor=0.997,
        reward_shift=-1.0,
        target_clip=(-333.0, 0.0),
        double=False,
        model=dict(encoder_hidden_size_list=[640], init_scale=0.15),
        learn=dict(
            batch_size=512,
            learning_rate=2.5e-3,
            learning_rate_factor=LinearSchedule(1.0, 0.1, 3_000_000),
            betas=(0.65, 0.99),
            weight_decay=0.06,
            target_theta=0.35,
            update_per_collect=4,
        ),
        collect=dict(n_sample=1024),
        other=dict(replay_buffer=dict(replay_buffer_size=25_600)),
    ),
)
create_config = EasyDict(
    env=dict(type="bitflip", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_dqn"),
)
