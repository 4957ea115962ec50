"""CartPole as arrays. It is the one task for which Gymnasium ships a NumPy vector env."""

import gymnasium
import numpy as np

from ding_ext.core.protocols import Task, Transitions, VectorEnv


class CartPoleArrays(VectorEnv):
    """Gymnasium restarts a finished row on its next step, which would be a fake transition. Here it is at once."""

    def __init__(self, task: Task, env_id: str) -> None:
        self.task, self._env = task, gymnasium.make_vec(env_id, task.num_envs, "vector_entry_point")

    def reset(self, seed: int) -> None:
        self.obs = self._env.reset(seed=seed)[0]

    def step(self, actions: np.ndarray) -> Transitions:
        env, obs = self._env, self.obs
        next_obs, reward, terminated, truncated, _ = env.step(actions)
        self.obs, done = next_obs, terminated | truncated
        if finished := np.count_nonzero(done):
            env.state[:, done] = env.np_random.uniform(env.low, env.high, (4, finished))
            env.steps[done], env.prev_done[done] = 0, False
            self.obs = env.state.T.astype(np.float32)
        return Transitions(obs, actions, reward, next_obs, (~terminated).astype(np.float32), done, {})
