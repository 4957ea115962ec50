"""RecSim's interest evolution with each slate of 2 as one action: DQN."""

from easydict import EasyDict

from ding_ext.exploration import EGreedyParameters, LinearSchedule

main_config = EasyDict(
    exp_name="recsim_dqn",
    max_env_step=400_000,
    eval_every=100_000,
    env=dict(
        num_candidates=10,
        slate_size=2,
        convert_to_discrete_action_space=True,
        collector_env_num=128,
        n_evaluator_episode=256,
    ),
    policy=dict(
        exploration=EGreedyParameters(epsilon_schedule=LinearSchedule(1.0, 0.05, 100_000)),
        discount_factor=0.99,
        nstep=3,
        model=dict(encoder_hidden_size_list=[128], rescale_inputs=False),
        learn=dict(batch_size=256, target_theta=0.05, update_per_collect=1),
        collect=dict(n_sample=128),
    ),
)
create_config = EasyDict(
    env=dict(type="recsim", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_dqn"),
)
