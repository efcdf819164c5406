import math

import pytest
import torch
from torch import nn

from mmsrdet.models import SRAdversarialLoss, SRContentLoss


def test_content_thresholds_at_their_edges():
    areas = torch.tensor([256, 257, 4096, 4097.0])
    assert SRContentLoss(lower=16**2, upper=32**2).eligible(areas).tolist() == [False, True, True, False]


def test_adversarial_thresholds_at_their_edges():
    loss, areas = SRAdversarialLoss(threshold=32**2), torch.tensor([1024, 1025, 4096, 4097.0])
    assert loss.real(areas).tolist() == [False, True, True, True]
    assert loss.fake(areas).tolist() == [True, True, True, False]


def test_content_loss_by_hand():
    resolved = torch.zeros(2, 2, 1, 2)
    target = torch.tensor([1.0, 2, 0, 0, 0, 0, 3, 0]).view(2, 2, 1, 2)
    assert SRContentLoss(lower=0, upper=1)(resolved, target).item() == pytest.approx(5 * (1 + 4 + 9) / (2 * 4))


def identity_discriminator():
    layer = nn.Linear(1, 1, bias=False)
    nn.init.ones_(layer.weight)
    return nn.Sequential(layer, nn.Flatten(0))


def logits_of(*probabilities):
    return torch.tensor(probabilities).logit().view(-1, 1)


def test_adversarial_losses_by_hand():
    losses = SRAdversarialLoss(threshold=1, interval=1)(identity_discriminator(), logits_of(0.2, 0.4), logits_of(0.9))
    assert losses["loss_gen"].item() == pytest.approx(-(math.log(0.2) + math.log(0.4)) / 2)
    assert losses["loss_dis"].item() == pytest.approx(-math.log(0.9) - (math.log(0.8) + math.log(0.6)) / 2)


def test_the_discriminator_learns_on_every_second_step_also_after_a_reload():
    def step(loss):
        return "loss_dis" in loss(identity_discriminator(), logits_of(0.2), logits_of(0.9))

    loss, reloaded = SRAdversarialLoss(threshold=1), SRAdversarialLoss(threshold=1)
    assert [step(loss) for _ in range(3)] == [False, True, False]
    reloaded.load_state_dict(loss.state_dict())
    assert step(reloaded)


def test_no_eligible_rois_give_zero():
    nothing = torch.zeros(0, 1, requires_grad=True)
    losses = SRAdversarialLoss(threshold=1, interval=1)(identity_discriminator(), nothing, nothing)
    losses["loss_content"] = SRContentLoss(lower=0, upper=1)(nothing, nothing)
    assert all(loss.item() == 0 and loss.requires_grad for loss in losses.values())
