"""MiniGrid's DoorKey, and its other tasks by env.env_id alone: PPO with a bonus for novelty within the episode."""

from easydict import EasyDict

main_config = EasyDict(
    exp_name="minigrid_curiosity",
    max_env_step=2_000_000,
    env=dict(
        env_id="MiniGrid-DoorKey-8x8-v0",
        ignore_obs=["mission"],
        collector_env_num=32,
        n_evaluator_episode=16,
        stop_value=0.95,
    ),
    policy=dict(
        curiosity=dict(path="episodic", weight=1.0),
        normalize_rewards=True,
        model=dict(grid_codes=12, encoder_hidden_size_list=[64, 64], layer_norm=True),
        learn=dict(
            optimizer="muon",
            batch_size=512,
            learning_rate=3e-3,
            epoch_per_collect=3,
            entropy_weight=0.01,
            grad_clip_value=1.0,
            weight_averaging=0.03,
        ),
        collect=dict(n_sample=2_048, gae_lambda=0.9),
    ),
)
create_config = EasyDict(
    env=dict(type="gymnasium", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_ppo"),
)
