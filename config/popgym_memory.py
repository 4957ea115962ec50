"""popgym's RepeatPreviousEasy, which needs a memory of four steps: recurrent PPO."""

from easydict import EasyDict

main_config = EasyDict(
    exp_name="popgym_memory",
    max_env_step=1_000_000,
    eval_every=10_240,
    env=dict(env_id="popgym-RepeatPreviousEasy-v0", collector_env_num=32, n_evaluator_episode=32, stop_value=0.97),
    policy=dict(
        discount_factor=0.97,
        normalize_observations=True,
        normalize_rewards=True,
        model=dict(recurrent=True, encoder_hidden_size_list=[64, 64], layer_norm=True, rescale_inputs=False),
        learn=dict(
            optimizer="muon",
            batch_size=512,
            learning_rate=1e-2,
            epoch_per_collect=4,
            entropy_weight=0.003,
            grad_clip_value=1.0,
            weight_decay=0.01,
        ),
        collect=dict(n_sample=1_024, gae_lambda=0.7),
    ),
)
create_config = EasyDict(
    env=dict(type="gymnasium", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_ppo"),
)
