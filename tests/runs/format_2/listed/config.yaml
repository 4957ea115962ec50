exp_name: bitflip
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
  type: bitflip
  import_names:
  - ding_ext.envs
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
  n_bits: 6
env_manager:
  type: base
  overlap: false
policy:
  type: tests.own:Listed
  cuda: false
  discount_factor: 0.99
  normalize_observations: false
  relative_goals: false
  normalize_rewards: false
  model:
    encoder_hidden_size_list:
    - 8
    activation: relu
    init_scale: 0.11
    rescale_inputs: true
    layer_norm: false
    recurrent: false
    encoder: null
    encoder_kwargs: {}
    grid_codes: null
    dueling: true
  learn:
    batch_size: 8
    optimizer: muon
    learning_rate: 0.015
    learning_rate_factor:
      type: linear
      initial_value: 1.0
      final_value: 0.25
      decay_steps: 60000
    betas:
    - 0.5
    - 0.99
    weight_decay: 0.55
    grad_clip_value: null
    weight_averaging: null
    update_per_collect: 3
    target_theta: 0.8
    target_update_freq: null
  collect:
    n_sample: 8
  curiosity: null
  exploration:
    path: ding_ext.exploration:EGreedy
    epsilon_schedule:
      type: linear
      initial_value: 0.5
      final_value: 0.01
      decay_steps: 50000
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
      replay_buffer_size: 5120
      max_megabytes: null
  nstep: 1
  reward_shift: -1.0
  reward_scale: 1.0
  target_clip:
  - -100.0
  - 0.0
  her:
    strategy: future
    probability: 0.67
    candidates: 1
    imitation: 0.0
  max_nonzeros: null
  double: false
  action_gap: 0.0
