"""Pure functions of tensors. A loss gives one value for each row, and refuses shapes that would broadcast."""

import torch
from torch import Tensor


def check_shapes(expected: tuple[int, ...], **tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        if tensor.shape != expected:
            raise ValueError(f"{name} has the shape {tuple(tensor.shape)}, and should have {tuple(expected)}.")


def pick(values: Tensor, action: Tensor) -> Tensor:
    """values: [..., B, actions]; action: [B] or [..., B]. Returns [..., B]."""
    check_shapes(values.shape[-1 - action.dim() : -1], action=action)
    return values.gather(-1, action.expand(values.shape[:-1]).unsqueeze(-1)).squeeze(-1)


def legal_only(values: Tensor, mask: Tensor | None) -> Tensor:
    """`values`, with those of illegal actions so low that no maximum or softmax takes them."""
    return values if mask is None else values.masked_fill(~mask, -1e30)


def next_value(chooser: Tensor | None, valuer: Tensor, mask: Tensor | None) -> Tensor:
    """The valuer's value of the chooser's best legal action (van Hasselt et al. 2016), or of its own best one.

    [..., B, actions] to [..., B].
    """
    if chooser is None:
        return legal_only(valuer, mask).amax(-1)
    return pick(valuer, legal_only(chooser, mask).max(-1).indices)


def td_target(reward: Tensor, discount: Tensor, value_after: Tensor) -> Tensor:
    """reward, discount: [B]; value_after: [..., B]. `discount` is zero at a termination, and not at a time limit."""
    check_shapes(value_after.shape[-1:], reward=reward, discount=discount)
    return torch.addcmul(reward, discount, value_after)


def squared_error(value: Tensor, target: Tensor, member_mask: Tensor | None = None) -> Tensor:
    """Half of it. value: [B], or [members, B] to sum over an ensemble; target: [B] or like `value`. Returns [B]."""
    check_shapes(value.shape[-max(target.dim(), 1) :], target=target)
    loss = 0.5 * (value - target.detach()).square()
    if member_mask is not None:
        check_shapes(value.shape, member_mask=member_mask)
        loss = loss * member_mask
    return loss if loss.dim() == 1 else loss.sum(0)


def clipped_surrogate(log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """PPO's policy loss (Schulman et al. 2017). All [B]."""
    check_shapes(log_prob.shape, old_log_prob=old_log_prob, advantage=advantage)
    ratio = (log_prob - old_log_prob).exp()
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def cross_entropy(logits: Tensor, label: Tensor) -> Tensor:
    """logits: [B, classes]; label: [B]."""
    return -pick(logits.log_softmax(-1), label)
