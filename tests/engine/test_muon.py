import copy

import pytest
import torch
from torch import nn

from mmsrdet.engine.muon import ConvMuon, orthogonalise


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_it_keeps_the_singular_vectors_and_evens_out_the_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    values = torch.linspace(0.2, 3, 16)
    middle = left.T @ orthogonalise((left * values @ right)[None])[0] @ right.T
    expected = values / values.norm()
    for _ in range(4):
        expected = 3.4445 * expected - 4.775 * expected**3 + 2.0315 * expected**5
    torch.testing.assert_close(middle, expected.diag(), atol=1e-3, rtol=0)


def test_a_gradient_of_low_rank_gains_no_other_directions():
    left, right = torch.randn(2, 64, generator=torch.Generator().manual_seed(0))
    assert torch.linalg.svdvals(orthogonalise(torch.outer(left, right)[None])[0])[1] < 0.01


def test_narrow_weights_follow_adamw_and_biases_do_not_decay():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Conv2d(32, 32, 3, groups=32), nn.Conv2d(32, 4, 1))
    theirs = copy.deepcopy(ours)
    groups = [
        dict(params=[layer.weight for layer in theirs], weight_decay=0.1),
        dict(params=[layer.bias for layer in theirs], weight_decay=0.0),
    ]
    pairs = [(ours, ConvMuon(ours.parameters(), lr=0.01, weight_decay=0.1)), (theirs, torch.optim.AdamW(groups, 0.01))]
    for maps in torch.randn(3, 2, 32, 5, 5):
        for model, optimiser in pairs:
            optimiser.zero_grad()
            model(maps).square().mean().backward()
            optimiser.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_convolution_moves_as_its_matrix_does_under_torchs_muon(layout):
    if not hasattr(torch.optim, "Muon"):
        pytest.skip("this torch has no Muon")
    torch.manual_seed(0)
    kernel = nn.Parameter(torch.zeros(24, 16, 3, 3).contiguous(memory_format=layout))
    matrix = nn.Parameter(torch.zeros(24, 144))
    settings = dict(lr=0.01, momentum=0.9, weight_decay=0.5)
    optimisers = (
        ConvMuon([kernel], **settings),
        torch.optim.Muon([matrix], ns_steps=4, adjust_lr_fn="match_rms_adamw", **settings),
    )
    for gradient in torch.randn(3, 24, 16, 3, 3):
        kernel.grad, matrix.grad = gradient, gradient.flatten(1)
        for optimiser in optimisers:
            optimiser.step()
    assert (kernel.flatten(1) - matrix).norm() < 0.04 * matrix.norm()


def test_weights_with_the_same_settings_share_a_group():
    weights = [nn.Parameter(torch.zeros(2)) for _ in range(3)]
    groups = [dict(params=[weight], lr=rate) for weight, rate in zip(weights, (0.1, 0.5, 0.1), strict=True)]
    assert [(one["lr"], len(one["params"])) for one in ConvMuon(groups, lr=1).param_groups] == [(0.1, 2), (0.5, 1)]
