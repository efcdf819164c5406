"""The simulated GPU fails and waits where CUDA does."""

import pytest
import torch
from simulated_gpu import MixedDevicesError, simulated_gpu


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.arange(3),
        lambda there: torch.cat([there[:2] * 2, torch.zeros(0)]),
        lambda there: torch.ones(3)[there.long()],
        lambda there: there.__setitem__(there > 0, torch.ones(3)),
        lambda there: torch.nn.Linear(3, 1)(there),
        lambda there: there.numpy(),
    ],
)
def test_it_refuses_to_mix_devices(mistake):
    with simulated_gpu(), pytest.raises(MixedDevicesError):
        mistake(torch.ones(3, device="cuda"))


@pytest.mark.parametrize(
    ("work", "syncs"),
    [
        (lambda there: (there * torch.tensor(2) + torch.arange(3, device=there.device)).sum(), 0),
        (lambda there: there.__setitem__(there > 0, 2), 0),
        (lambda there: torch.ones(3).to(there.device, non_blocking=True) + there, 0),
        (lambda there: there.cpu().numpy(), 1),
        (lambda there: bool(there.any()), 1),
        (lambda there: there[there > 0].tolist(), 2),
        (lambda there: there[[2, 1, 0]] + there.new_tensor([1, 2, 3]), 2),
        (lambda there: there[: there.long().sum()], 1),
    ],
)
def test_it_counts_reads_and_blocking_copies(work, syncs):
    with simulated_gpu(count_syncs=True) as gpu:
        work(torch.ones(3, device="cuda"))
    assert gpu.syncs.total() == syncs
