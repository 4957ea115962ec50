exp_name: recsim/long_term_satisfaction
seed: 0
max_env_step: 100
max_seconds: null
eval_every: 48
eval_share: null
checkpoint_seconds: 30.0
threads: 1
callbacks: []
init_from: null
module_path: []
env:
  type: recsim
  import_names: []
  collector_env_num: 4
  evaluator_env_num: null
  n_evaluator_episode: 2
  max_eval_steps: 100000
  largest_bound: 1000000.0
  judged_by: return
  stop_value: null
  stop_margin: 0.0
  flatten_obs: false
  rescale_actions: false
  scenario: long_term_satisfaction
  parameters: {}
  num_candidates: 4
  slate_size: 2
  resample_documents: true
  seed: 0
  convert_to_discrete_action_space: false
  max_episode_steps: 8
env_manager:
  type: base
  overlap: false
policy:
  type: slateq
  cuda: false
  discount_factor: 0.8
  normalize_observations: false
  relative_goals: false
  normalize_rewards: false
  model:
    encoder_hidden_size_list:
    - 8
    activation: relu
    init_scale: 1.0
    rescale_inputs: false
    layer_norm: false
    recurrent: false
    encoder: null
    encoder_kwargs: {}
    grid_codes: null
  learn:
    batch_size: 8
    optimizer: adam
    learning_rate: 0.004
    learning_rate_factor:
      type: linear
      initial_value: 1.0
      final_value: 0.02
      decay_steps: 800000
    betas:
    - 0.9
    - 0.999
    weight_decay: 0.1
    grad_clip_value: null
    weight_averaging: null
    update_per_collect: 1
    target_theta: 0.2
    target_update_freq: null
  collect:
    n_sample: 8
  curiosity: null
  exploration:
    path: ding_ext.exploration:EGreedy
    epsilon_schedule:
      type: linear
      initial_value: 0.5
      final_value: 0.05
      decay_steps: 200000
    evaluation_epsilon: 0.0
    continuous_exploration_policy_parameters:
      path: ding_ext.exploration:AdditiveNoise
      noise_schedule:
        type: constant
        initial_value: 0.1
      evaluation_noise: 0.0
      noise_as_percentage_from_action_space: true
      noise_timescales: []
    max_hold: 1
  random_collect_size: 0
  explore_until_rewarded: false
  other:
    replay_buffer:
      replay_buffer_size: 200000
      max_megabytes: 600
  target: q_learning
  slate_selection: exact
  history: true
  click_history: true
  reward_scale: 0.25
  standardize_rewards: true
  document_hidden_size_list: []
  standardize_documents: true
