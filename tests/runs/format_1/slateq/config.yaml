exp_name: recsim_slateq
seed: 0
max_env_step: 16
eval_every: 8
checkpoint_seconds: 30.0
threads: 1
module_path: []
env:
  type: recsim
  import_names:
  - ding_ext.envs
  collector_env_num: 2
  evaluator_env_num: null
  n_evaluator_episode: 2
  max_eval_steps: 100000
  stop_value: null
  flatten_obs: false
  rescale_actions: false
  scenario: long_term_satisfaction
  num_candidates: 3
  slate_size: 3
  resample_documents: true
  seed: 0
  convert_to_discrete_action_space: false
  max_episode_steps: null
env_manager:
  type: base
policy:
  type: slateq
  cuda: false
  discount_factor: 1.0
  model:
    encoder_hidden_size_list:
    - 4
    activation: relu
    init_scale: 1.0
    rescale_inputs: true
  learn:
    batch_size: 4
    learning_rate: 0.004
    learning_rate_factor:
      type: linear
      initial_value: 1.0
      final_value: 0.02
      decay_steps: 2000000
    betas:
    - 0.9
    - 0.999
    weight_decay: 0.1
    grad_clip_value: null
    update_per_collect: 1
    target_theta: 0.2
    target_update_freq: null
  collect:
    n_sample: 6
  random_collect_size: 0
  other:
    replay_buffer:
      replay_buffer_size: 200000
      max_megabytes: 600
  exploration:
    path: ding_ext.exploration:EGreedy
    epsilon_schedule:
      type: linear
      initial_value: 0.5
      final_value: 0.05
      decay_steps: 300000
    evaluation_epsilon: 0.0
    continuous_exploration_policy_parameters:
      path: ding_ext.exploration:AdditiveNoise
      noise_schedule:
        type: constant
        initial_value: 0.1
      evaluation_noise: 0.0
      noise_as_percentage_from_action_space: true
  target: q_learning
  slate_selection: exact
  history: true
  reward_scale: 0.1
