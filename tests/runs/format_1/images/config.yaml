exp_name: run
seed: 0
max_env_step: 64
eval_every: 64
checkpoint_seconds: 30.0
threads: 1
module_path: []
env:
  type: gymnasium
  import_names:
  - tests.toys
  collector_env_num: 4
  evaluator_env_num: null
  n_evaluator_episode: 2
  max_eval_steps: 100000
  stop_value: null
  flatten_obs: false
  rescale_actions: false
  env_id: Gallery-v0
  kwargs: {}
  max_episode_steps: null
  terminate_on_goal: false
env_manager:
  type: base
policy:
  type: batched_dqn
  cuda: false
  discount_factor: 0.99
  model:
    encoder_hidden_size_list:
    - 8
    activation: relu
    init_scale: 1.0
    rescale_inputs: true
    dueling: true
  learn:
    batch_size: 8
    optimizer: adam
    learning_rate: 0.001
    learning_rate_factor: null
    betas:
    - 0.9
    - 0.999
    weight_decay: 0.0
    grad_clip_value: null
    update_per_collect: 2
    target_theta: 0.01
    target_update_freq: null
  collect:
    n_sample: 16
  random_collect_size: 0
  other:
    replay_buffer:
      replay_buffer_size: 40
      max_megabytes: null
  nstep: 2
  reward_shift: 0.0
  her: null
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
  double: true
  target_clip: null
