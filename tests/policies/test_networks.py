"""The layers against the same sums written plainly, and the optimisers against torch's."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from ding_ext.policies.networks import MLP, Adam, Architecture, Network
from ding_ext.policies.networks.encoders import ImageEncoder
from ding_ext.policies.networks.optimizers import Muon, orthogonalize
from ding_ext.training.process import torch_threads

IMAGE = 8, 9, 2


def network_of(shape):
    return Network(MLP(shape, np.random.default_rng(0)))


def step_with(optimizer, gradient):
    """A loss whose gradient is the given flat one."""
    flat = torch.cat([parameter.ravel() for parameter in optimizer.network.parameters])
    optimizer.minimize(flat @ gradient)


def plain_forward(shape, params, x, noise):
    def factor(size):
        normal = torch.from_numpy(noise.standard_normal(tuple(size), np.float32))
        return normal.sign() * normal.abs().sqrt()

    if shape.encoder:
        pixels = np.prod(IMAGE)
        h = x[:, :pixels].reshape(-1, *IMAGE).permute(0, 3, 1, 2) / 255 - 0.5
        for depth in range(3):
            h = functional.conv2d(h, params[f"0.0.{depth}.weight"], params[f"0.0.{depth}.bias"], 2, 1).relu()
        x = torch.cat([h.flatten(1), x[:, pixels:]], 1)
    if shape.members:
        x = x.expand(shape.members, -1, -1)
    for depth in range(len(shape.hidden) + 1):
        layer = (2 + shape.layer_norm) * depth + bool(shape.encoder)
        weight, bias = params[f"{layer}.weight"].unsqueeze(-3), params[f"{layer}.bias"]
        if shape.sigma:  # a whole weight matrix for each row
            before, after = factor(x.shape), factor((*x.shape[:-1], bias.shape[-1]))
            weight = weight + params[f"{layer}.weight_sigma"].unsqueeze(-3) * before[..., None] * after[..., None, :]
            bias = bias + params[f"{layer}.bias_sigma"] * after
        x = (x[..., None] * weight).sum(-2) + bias
        if depth < len(shape.hidden):
            if shape.layer_norm:
                x = (x - x.mean(-1, keepdim=True)) / (x.var(-1, correction=0, keepdim=True) + 1e-5).sqrt()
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
        ({"dueling": True, "layer_norm": True}, 1),
        ({"sigma": 0.5, "dueling": True}, 1),
        ({"inputs": 300}, 1),
        ({"inputs": 300, "hidden": (220, 6)}, 0.02),
        ({"inputs": 300, "hidden": (220, 6)}, 0),
        ({"inputs": 8 * 9 * 2 + 3, "encoder": lambda rng: ImageEncoder(8 * 9 * 2 + 3, [IMAGE], rng)}, 1),
    ],
)
def test_outputs_and_gradients_match_the_plain_sums(options, density, members):
    shape = Architecture(**{"inputs": 5, "hidden": (7, 6), "outputs": 4, "members": members} | options)
    network, rng = network_of(shape), np.random.default_rng(0)
    x = torch.tensor(rng.standard_normal((11, shape.inputs)) * (rng.random((11, shape.inputs)) < density)).float()
    output = network(x, noise=np.random.default_rng(1))
    expected = plain_forward(shape, dict(network.module.named_parameters()), x, np.random.default_rng(1))
    torch.testing.assert_close(output, expected)
    gradients = [torch.autograd.grad(y.sin().sum(), network.parameters) for y in (output, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_adam_matches_torch():
    network, rng = network_of(Architecture(3, (4,), 2)), np.random.default_rng(1)
    params = network.flat.clone().requires_grad_()
    ours = Adam(network, 0.01, (0.6, 0.99), weight_decay=0.1, max_norm=2)
    theirs = torch.optim.AdamW([params], 0.01, (0.6, 0.99), weight_decay=0.1)
    for scale in 0.1, 5, 0.2, 9:
        params.grad = torch.from_numpy(rng.standard_normal(len(params), np.float32)) * scale
        step_with(ours, params.grad)
        torch.nn.utils.clip_grad_norm_([params], 2)
        theirs.step()
    np.testing.assert_allclose(network.flat, params.detach(), atol=1e-6)


@pytest.mark.parametrize("size", [1e-38, 1e-25, 1e-20, 1e-19, 1e-18, 1e-13, 1e-6, 1e19])
def test_orthogonalize_stays_bounded_at_any_size(size):
    with torch_threads(1):  # which flushes denormals
        assert torch.linalg.matrix_norm(orthogonalize(torch.full((2, 48), size)), 2) < 1.21


@pytest.mark.parametrize("shape", [(4, 9), (9, 4), (2, 9, 4)])
def test_orthogonalize_keeps_the_singular_vectors_and_levels_their_values(shape):
    u, _, v = np.linalg.svd(np.random.default_rng(0).standard_normal(shape), full_matrices=False)
    result = orthogonalize(torch.tensor((u * [500.0, 200.0, 12.0, 0.0]) @ v)).numpy()
    core = u.swapaxes(-1, -2) @ result @ v.swapaxes(-1, -2)
    values = core.diagonal(axis1=-2, axis2=-1)
    np.testing.assert_allclose(core, values[..., None] * np.eye(4), atol=1e-9)
    assert ((values[..., :3] > 0.68) & (values[..., :3] < 1.21)).all()
    np.testing.assert_allclose(values[..., 3], 0, atol=1e-9)
    assert not orthogonalize(torch.zeros(shape)).any()


@pytest.mark.parametrize("options", [{}, {"members": 2}, {"sigma": 0.5}, {"hidden": ()}])
def test_muon_moves_hidden_weights_by_their_momentum_and_the_rest_as_adam_does(options):
    shape, rng = Architecture(**{"inputs": 3, "hidden": (9, 4), "outputs": 2} | options), np.random.default_rng(0)
    network = network_of(shape)
    plain, momentum, start = network.clone(), network.clone(), network.clone().state_dict()
    muon, adam = Muon(network, 0.1, (0.5, 0.9), 0.2), Adam(plain, 0.1, (0.5, 0.9), 0.2)
    expected = {name: start[name] for name in ("0.weight", "2.weight") if shape.hidden}
    momentum.flat.zero_()
    for _ in range(2):
        gradient = torch.from_numpy(rng.standard_normal(len(plain.flat), np.float32))
        step_with(muon, gradient)
        step_with(adam, gradient)
        momentum.flat[:] = (momentum.flat + gradient) / 2
        for name, weight in expected.items():
            # Decay leaves 1 - 0.1 * 0.2. Each matrix's longer side is 9, so the step is 0.1 * 0.3 * 3.
            expected[name] = 0.98 * weight - 0.09 * orthogonalize(torch.tensor(momentum.state_dict()[name])).numpy()
    for name, value in (plain.state_dict() | expected).items():
        np.testing.assert_allclose(network.state_dict()[name], value, atol=1e-5)
