"""50-bit BitFlip, the largest in the hindsight paper."""

from easydict import EasyDict

from ding_ext.exploration import EGreedyParameters

main_config = EasyDict(
    exp_name="bitflip_50",
    max_env_step=2_000_000,
    eval_every=25_600,
    env=dict(n_bits=50, collector_env_num=64, n_evaluator_episode=512, stop_value=0.98),
    policy=dict(
        exploration=EGreedyParameters(epsilon_schedule=0.01),
        her=dict(strategy="future", probability=0.85),
        discount_factor=0.997,
        reward_shift=-1.0,
        target_clip=(-333.0, 0.0),
        double=False,
        model=dict(encoder_hidden_size_list=[320], init_scale=0.12),
        learn=dict(
            batch_size=448,
            learning_rate=3.7e-3,
            betas=(0.65, 0.99),
            weight_decay=0.2,
            target_theta=0.35,
            update_per_collect=4,
        ),
        collect=dict(n_sample=768),
        other=dict(replay_buffer=dict(replay_buffer_size=14_000)),
    ),
)
create_config = EasyDict(
    env=dict(type="bitflip", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_dqn"),
)
