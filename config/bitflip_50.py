"""50-bit BitFlip, the largest in the hindsight paper."""

from easydict import EasyDict

from ding_ext.exploration import EGreedyParameters, LinearSchedule

main_config = EasyDict(
    exp_name="bitflip_50",
    max_env_step=2_000_000,
    eval_every=12_800,
    env=dict(n_bits=50, collector_env_num=64, n_evaluator_episode=512, stop_value=0.98),
    policy=dict(
        exploration=EGreedyParameters(epsilon_schedule=0.02),
        her=dict(strategy="future", probability=0.74),
        discount_factor=0.997,
        reward_shift=-1.0,
        target_clip=(-333.0, 0.0),
        double=False,
        model=dict(encoder_hidden_size_list=[320], init_scale=0.14),
        learn=dict(
            optimizer="muon",
            batch_size=512,
            learning_rate=4.7e-3,
            learning_rate_factor=LinearSchedule(1.0, 0.5, 200_000),
            betas=(0.72, 0.99),
            weight_decay=0.72,
            target_theta=0.45,
            update_per_collect=6,
        ),
        collect=dict(n_sample=768),
        other=dict(replay_buffer=dict(replay_buffer_size=9_000)),
    ),
)
create_config = EasyDict(
    env=dict(type="bitflip", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_dqn"),
)
