import pytest
import torch

from mmsrdet.models.imitation.balance import fork


def gradients(own, others, shares, *, scale=1.0, dtype=torch.float32):
    """Of two maps of one value each, when each copy's loss has the given gradients. None leaves a map unread."""
    maps, factors = [torch.ones(1, dtype=dtype, requires_grad=True) for _ in range(2)], torch.zeros(len(shares))
    forked = fork(maps, shares, factors)
    copies = zip([forked.own, *forked.balanced], [own, *others], strict=True)
    terms = [one.float() * slope for copy, slopes in copies for one, slope in zip(copy, slopes) if slope is not None]  # noqa: B905
    (scale * sum(terms)).backward()
    return [one.grad.item() / scale for one in maps], factors.tolist()


@pytest.mark.parametrize("scale", [1, 1 / 8, 65536])  # as gradient accumulation and loss scaling do
def test_each_loss_gets_its_share_of_the_heads_gradient(scale):
    # The norms are 5, 100 and 0.01.
    found, factors = gradients([3, 4], [[-60, 80], [0.01, None]], [1, 0.2], scale=scale)
    assert factors == pytest.approx([0.05, 100]) and found == pytest.approx([3 - 3 + 1, 4 + 4], abs=1e-5)


def test_a_level_that_no_head_reads_is_still_taught():
    assert gradients([2, None], [[None, 8]], [0.5]) == ([2, 1], [0.125])


def test_a_loss_with_no_gradient_changes_nothing():
    assert gradients([3, 4], [[0, 0], [None, None]], [1, 1]) == ([3, 4], [0, 0])


def test_a_factor_past_the_range_of_float16_is_applied():
    found, factors = gradients([1024, 0], [[0, 2**-10]], [1], dtype=torch.float16)
    assert (found, factors) == ([1024, 1024], [2**20])


def test_an_overflow_reaches_the_loss_scaler():
    found, _ = gradients([float("inf"), 1], [[1, 1]], [1])
    assert not torch.tensor(found).isfinite().all()


@pytest.mark.parametrize("seed", range(5))
def test_at_a_balance_of_one_the_step_never_goes_against_the_heads(seed):
    own, other = torch.randn(2, 2, generator=torch.Generator().manual_seed(seed)) * torch.tensor([[1], [1000]])
    found, _ = gradients(own.tolist(), [(other - 5000 * own).tolist()], [1])
    assert torch.tensor(found) @ own >= -1e-6
