exp_name: bitflip
seed: 0
max_env_step: 64
max_seconds: null
eval_every: 32
eval_share: null
checkpoint_seconds: 30.0
threads: 1
callbacks: []
init_from: null
module_path: []
env:
  type: bitflip
  import_names: []
  collector_env_num: 4
  evaluator_env_num: 2
  n_evaluator_episode: 2
  max_eval_steps: 100000
  largest_bound: 1000000.0
  judged_by: success
  stop_value: null
  stop_margin: 0.0
  flatten_obs: false
  rescale_actions: false
  n_bits: 4
env_manager:
  type: base
  overlap: false
policy:
  type: batched_dqn
  cuda: false
  discount_factor: 0.95
  normalize_observations: true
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
    dueling: true
  learn:
    batch_size: 8
    optimizer: adam
    learning_rate: 0.007
    learning_rate_factor:
      type: linear
      initial_value: 1.0
      final_value: 0.2
      decay_steps: 200000
    betas:
    - 0.9
    - 0.99
    weight_decay: 0.03
    grad_clip_value: null
    weight_averaging: 0.01
    update_per_collect: 1
    target_theta: 0.1
    target_update_freq: null
  collect:
    n_sample: 16
  curiosity:
    path: ding_ext.policies.curiosity:RND
    weight:
      type: constant
      initial_value: 1.0
    width: 4
    batch_size: 128
    learning_rate: 0.001
  exploration:
    path: ding_ext.exploration:EGreedy
    epsilon_schedule:
      type: linear
      initial_value: 0.5
      final_value: 0.01
      decay_steps: 10000
    evaluation_epsilon: 0.0
    continuous_exploration_policy_parameters:
      path: ding_ext.exploration:AdditiveNoise
      noise_schedule:
        type: constant
        initial_value: 0.1
      evaluation_noise: 0.0
      noise_as_percentage_from_action_space: true
      noise_timescales: []
    max_hold: 100
  random_collect_size: 8
  explore_until_rewarded: false
  other:
    replay_buffer:
      replay_buffer_size: 40
      max_megabytes: 1000
  nstep: 1
  reward_shift: -1.0
  reward_scale: 1.0
  target_clip:
  - -20.0
  - 0.0
  her:
    strategy: future
    probability: 0.8
    candidates: 4
  double: true
  action_gap: 0.7
