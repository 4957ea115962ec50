exp_name: bitflip
seed: 0
max_env_step: 16
eval_every: 8
checkpoint_seconds: 30.0
threads: 1
module_path: []
env:
  type: bitflip
  import_names:
  - ding_ext.envs
  collector_env_num: 2
  evaluator_env_num: null
  n_evaluator_episode: 2
  max_eval_steps: 100000
  stop_value: null
  flatten_obs: false
  rescale_actions: false
  n_bits: 3
env_manager:
  type: base
policy:
  type: batched_dqn
  cuda: false
  discount_factor: 0.99
  model:
    encoder_hidden_size_list:
    - 4
    activation: relu
    init_scale: 0.2
    rescale_inputs: true
    dueling: true
  learn:
    batch_size: 4
    optimizer: muon
    learning_rate: 0.007
    learning_rate_factor: null
    betas:
    - 0.6
    - 0.99
    weight_decay: 0.1
    grad_clip_value: null
    update_per_collect: 3
    target_theta: 0.5
    target_update_freq: null
  collect:
    n_sample: 6
  random_collect_size: 0
  other:
    replay_buffer:
      replay_buffer_size: 10000
      max_megabytes: null
  nstep: 1
  reward_shift: -1.0
  her:
    strategy: future
    probability: 0.7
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
  double: false
  target_clip:
  - -100.0
  - 0.0
