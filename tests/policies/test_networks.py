"""The written-out gradients against autograd, on the same sums written plainly."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from ding_ext.policies.networks import Adam, Architecture, Network

CPU = torch.device("cpu")


def plain_forward(shape, params, x, noise):
    def factor(size):
        normal = torch.from_numpy(noise.standard_normal(tuple(size), np.float32))
        return normal.sign() * normal.abs().sqrt()

    if shape.images:
        pixels = np.prod(shape.images[0])
        h = x[:, :pixels].reshape(-1, *shape.images[0]).permute(0, 3, 1, 2) / 255 - 0.5
        for depth in range(3):
            h = functional.conv2d(h, params[f"0.0.{depth}.weight"], params[f"0.0.{depth}.bias"], 2, 1).relu()
        x = torch.cat([h.flatten(1), x[:, pixels:]], 1)
    if shape.members:
        x = x.expand(shape.members, -1, -1)
    for depth in range(len(shape.hidden) + 1):
        layer = 2 * depth + bool(shape.images)
        weight, bias = params[f"{layer}.weight"].unsqueeze(-3), params[f"{layer}.bias"]
        if shape.sigma:  # a whole weight matrix for each row
            before, after = factor(x.shape), factor((*x.shape[:-1], bias.shape[-1]))
            weight = weight + params[f"{layer}.weight_sigma"].unsqueeze(-3) * before[..., None] * after[..., None, :]
            bias = bias + params[f"{layer}.bias_sigma"] * after
        x = (x[..., None] * weight).sum(-2) + bias
        if depth < len(shape.hidden):
            x = getattr(torch, shape.activation)(x)
    if shape.dueling:
        x = x[..., :1] + x[..., 1:] - x[..., 1:].mean(-1, keepdim=True)
    return x.tanh() if shape.squash else x


@pytest.mark.parametrize("members", [None, 3])
@pytest.mark.parametrize(
    ("options", "density"),
    [
        ({}, 1),
        ({"hidden": ()}, 1),
        ({"activation": "tanh", "squash": True}, 1),
        ({"dueling": True}, 1),
        ({"sigma": 0.5, "dueling": True}, 1),
        ({"inputs": 300}, 1),
        ({"inputs": 300}, 0.02),
        ({"inputs": 300}, 0),
        ({"inputs": 8 * 9 * 2 + 3, "images": [(8, 9, 2)]}, 1),
    ],
)
def test_outputs_and_gradients_match_autograd(options, density, members):
    shape, rng = (
        Architecture(**{"inputs": 5, "hidden": (7, 6), "outputs": 4, "members": members} | options),
        np.random.default_rng(0),
    )
    network = Network(shape, rng, CPU)
    network.grads.fill_(99)  # a decoy: backward must overwrite it all
    x = np.float32(rng.standard_normal((11, shape.inputs)) * (rng.random((11, shape.inputs)) < density))
    output = network(x, np.random.default_rng(1))
    slope = rng.standard_normal(output.shape, np.float32)
    network.backward(slope)

    params = {name: torch.tensor(array, requires_grad=True) for name, array in network.state_dict().items()}
    inputs = torch.tensor(x, requires_grad=True)
    expected = plain_forward(shape, params, inputs, np.random.default_rng(1))
    expected.backward(torch.tensor(slope))
    np.testing.assert_allclose(output, expected.detach(), atol=1e-5)
    np.testing.assert_allclose(network.grads, torch.cat([p.grad.ravel() for p in params.values()]), atol=1e-4)
    np.testing.assert_allclose(network.input_gradient(slope)[:, -3:], inputs.grad[:, -3:], atol=1e-5)


def test_adam_matches_torch():
    network, rng = Network(Architecture(3, (4,), 2), np.random.default_rng(0), CPU), np.random.default_rng(1)
    params = network.params.clone().requires_grad_()
    ours = Adam(network, 0.01, (0.6, 0.99), weight_decay=0.1, max_norm=2)
    theirs = torch.optim.AdamW([params], 0.01, (0.6, 0.99), weight_decay=0.1)
    for scale in 0.1, 5, 0.2, 9:
        params.grad = torch.from_numpy(rng.standard_normal(len(params), np.float32)) * scale
        network.grads.copy_(params.grad)
        torch.nn.utils.clip_grad_norm_([params], 2)
        ours.step()
        theirs.step()
    np.testing.assert_allclose(network.params, params.detach(), atol=1e-6)
