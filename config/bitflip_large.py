"""200-bit BitFlip, four times the largest in the hindsight paper."""

from easydict import EasyDict

from ding_ext.exploration import EGreedyParameters, LinearSchedule

main_config = EasyDict(
    exp_name="bitflip_large",
    max_env_step=2_000_000,
    eval_every=102_400,
    threads=2,
    env=dict(n_bits=200, collector_env_num=64, n_evaluator_episode=512, stop_value=0.97),
    policy=dict(
        exploration=EGreedyParameters(epsilon_schedule=0.008),
        her=dict(strategy="future", probability=0.68),
        discount_factor=0.997,
        reward_shift=-1.0,
        target_clip=(-333.0, 0.0),
        double=False,
        model=dict(encoder_hidden_size_list=[1024], init_scale=0.15),
        learn=dict(
            optimizer="muon",
            batch_size=2_560,
            learning_rate=4.2e-3,
            learning_rate_factor=LinearSchedule(1.0, 0.12, 1_200_000),  # it learns little until the rate has fallen
            betas=(0.65, 0.99),
            weight_decay=0.6,
            weight_averaging=0.1,
            target_theta=0.45,
            update_per_collect=7,
        ),
        collect=dict(n_sample=4_096),
        other=dict(replay_buffer=dict(replay_buffer_size=36_000)),
    ),
)
create_config = EasyDict(
    env=dict(type="bitflip", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_dqn"),
)
