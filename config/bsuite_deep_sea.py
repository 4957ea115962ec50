"""bsuite's deep sea, size 20: bootstrapped DQN with random priors."""

from easydict import EasyDict

from ding_ext.exploration import BootstrappedParameters

main_config = EasyDict(
    exp_name="bsuite_deep_sea",
    max_env_step=300_000,  # bsuite's 10,000 episodes at size 30
    eval_every=2_000,
    env=dict(bsuite_id="deep_sea/5", collector_env_num=8, n_evaluator_episode=2, stop_value=0.9),
    policy=dict(
        exploration=BootstrappedParameters(epsilon_schedule=0.0, architecture_num_q_heads=20, prior_scale=3.0),
        double=False,
        model=dict(encoder_hidden_size_list=[16], dueling=False, init_scale=4.0),
        learn=dict(batch_size=192, learning_rate=2e-2, target_theta=1.0, update_per_collect=1),
        collect=dict(n_sample=16),
        # A small replay, so that a newly found state is soon sampled.
        other=dict(replay_buffer=dict(replay_buffer_size=15_000)),
    ),
)
create_config = EasyDict(
    env=dict(type="dm_bsuite", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_dqn"),
)
