"""Pure functions. Each loss returns its value, then its gradient with respect to its first argument."""

import numpy as np

Array = np.ndarray


def pick(values: Array, action: Array) -> Array:
    """values: [..., B, actions]; action: [B] or [..., B]. Returns [..., B]."""
    if values.ndim == 2:
        return values[np.arange(len(values)), action]
    return values[np.arange(len(values))[:, None], np.arange(values.shape[1]), action]


def next_value(chooser: Array, target: Array, mask: Array | None) -> Array:
    """Double Q-learning's value: the target's, of the chooser's best legal action. [..., B, actions] to [..., B]."""
    return pick(target, (chooser if mask is None else np.where(mask, chooser, -np.inf)).argmax(-1))


def regression_loss(value: Array, target: Array, weight: Array | float = 1.0) -> tuple[float, Array]:
    """Half the weighted squared error, averaged over the last axis and summed over an ensemble's members."""
    error = value - target
    gradient = error * weight / error.shape[-1]
    return float(np.vdot(gradient, error)) / 2, gradient


def q_loss(q: Array, action: Array, target: Array, weight: Array | float = 1.0) -> tuple[float, Array]:
    """The regression loss of the taken actions' values. q: [..., B, actions]; action: [B]; target: [..., B]."""
    loss, taken = regression_loss(pick(q, action), target, weight)
    gradient = np.zeros(q.shape, np.float32)
    gradient[..., np.arange(len(action)), action] = taken
    return loss, gradient


def clipped_surrogate(log_prob: Array, old_log_prob: Array, advantage: Array, clip: float) -> tuple[float, Array]:
    """PPO's policy loss (Schulman et al. 2017). All [B]."""
    ratio = np.exp(log_prob - old_log_prob)
    plain, clipped = ratio * advantage, ratio.clip(1 - clip, 1 + clip) * advantage
    return -float(np.minimum(plain, clipped).sum()) / len(ratio), -plain * (plain <= clipped) / len(ratio)


def gae(reward: Array, value: Array, value_after: Array, discount: Array, done: Array, lambda_: float) -> Array:
    """Generalised advantage estimates (Schulman et al. 2016). All [T, N].

    `value_after` is that of the true next observation, and `discount` is 0 only at a termination. So a truncated
    episode bootstraps, while `done` still keeps the next episode's errors out of it.
    """
    advantage = reward + discount * value_after - value
    carry = lambda_ * discount * ~done
    for t in range(len(advantage) - 2, -1, -1):
        advantage[t] += carry[t] * advantage[t + 1]
    return advantage


def softmax(logits: Array, mask: Array | None = None) -> Array:
    """Over the last axis, with exact zeros outside `mask`."""
    if mask is not None:
        logits = np.where(mask, logits, -np.inf)
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def cross_entropy(logits: Array, label: Array) -> tuple[float, Array]:
    """logits: [B, classes]; label: [B]."""
    gradient = softmax(logits)
    loss = -float(np.log(np.maximum(pick(gradient, label), 1e-30)).mean())
    gradient[np.arange(len(label)), label] -= 1
    return loss, gradient / len(label)
