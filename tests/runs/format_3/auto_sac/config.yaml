format: 3
exp_name: Pendulum-v1
seed: 0
max_env_step: 100
max_seconds: null
eval_every: 48
eval_share: null
checkpoint_seconds: 30.0
threads: 1
callbacks: []
baseline: random
init_from: null
demonstrations: null
module_path: []
env:
  type: gymnasium
  import_names: []
  collector_env_num: 4
  evaluator_env_num: null
  n_evaluator_episode: 2
  max_evaluator_episode: null
  track: []
  limits: {}
  choose_from: null
  ignore_obs: []
  max_eval_steps: 100000
  largest_bound: 1000000.0
  judged_by: return
  stop_value: null
  stop_margin: 0.0
  flatten_obs: false
  rescale_actions: false
  env_id: Pendulum-v1
  kwargs: {}
  wrappers: []
  max_episode_steps: 20
  terminate_on_goal: false
  info_mask: true
env_manager:
  type: base
  overlap: false
policy:
  type: batched_sac
  cuda: false
  discount_factor: 0.95
  normalize_rewards: true
  model:
    encoder_hidden_size_list:
    - 8
    activation: relu
    init_scale: 1.0
    rescale_inputs: false
    layer_norm: true
    recurrent: false
    encoder: null
    encoder_kwargs: {}
    grid_codes: null
  learn:
    batch_size: 8
    optimizer: muon
    learning_rate: 0.007
    learning_rate_factor: null
    anneal: true
    betas:
    - 0.9
    - 0.99
    weight_decay: 0.03
    grad_clip_value: null
    weight_averaging: 0.01
    update_per_collect: 2
    target_theta: 0.1
    target_update_freq: null
    actor_update_freq: 2
    target_entropy: -0.5
    initial_temperature: 0.01
    temperature_learning_rate: 0.003
  collect:
    n_sample: 16
  exploration:
    path: ding_ext.exploration:ContinuousEntropy
    noise_schedule:
      type: constant
      initial_value: 0.1
    evaluation_noise: 0.0
    noise_as_percentage_from_action_space: false
    noise_timescales: []
  normalize_observations: true
  relative_goals: false
  curiosity: null
  random_collect_size: 16
  explore_until_rewarded: true
  other:
    replay_buffer:
      replay_buffer_size: 500000
      max_megabytes: 1000
  nstep: 3
  reward_shift: 0.0
  reward_scale: 1.0
  target_clip: null
  her: null
  max_nonzeros: null
  twin_minimum: false
