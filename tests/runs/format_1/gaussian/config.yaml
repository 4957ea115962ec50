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
  env_id: Pendulum-v1
  kwargs: {}
  max_episode_steps: null
  terminate_on_goal: false
env_manager:
  type: base
policy:
  type: batched_ppo
  cuda: false
  discount_factor: 0.99
  model:
    encoder_hidden_size_list:
    - 8
    activation: relu
    init_scale: 1.0
    rescale_inputs: true
  learn:
    batch_size: 12
    optimizer: adam
    learning_rate: 0.001
    learning_rate_factor: null
    betas:
    - 0.9
    - 0.999
    weight_decay: 0.0
    grad_clip_value: 0.5
    epoch_per_collect: 2
    clip_ratio: 0.2
    entropy_weight: 0.1
    adv_norm: true
  collect:
    n_sample: 24
    gae_lambda: 0.95
  exploration:
    path: ding_ext.exploration:ContinuousEntropy
    noise_schedule:
      type: constant
      initial_value: 0.1
    evaluation_noise: 0.0
    noise_as_percentage_from_action_space: false
