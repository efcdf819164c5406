from types import SimpleNamespace

import pytest
from mmdet.registry import TRANSFORMS
from mmengine.dataset import Compose
from torch.utils.data import ConcatDataset, DataLoader

from mmsrdet.engine.plain_ending import PlainEndingHook
from mmsrdet.errors import InputError


class Steps:
    """A data set whose one item says what its pipeline would do."""

    def __init__(self):
        steps = [dict(type="CropMosaic", size=128, zoom=(0.5, 1.05)), dict(type="RandomFlip", prob=0.5)]
        self.pipeline = Compose([TRANSFORMS.build(step) for step in steps])

    def __len__(self):
        return 1

    def __getitem__(self, index):
        mosaic, *others = self.pipeline.transforms
        return [*mosaic.zoom, mosaic.stretch, mosaic.tone, len(others)]


def seen(loader, epochs, first=0, **options):
    hook = PlainEndingHook(**options)
    for epoch in range(first, epochs):
        hook.before_train_epoch(SimpleNamespace(epoch=epoch, max_epochs=epochs, train_dataloader=loader))
        yield from loader


VARIED, PLAIN = [0.5, 1.05, 0.1, 1.0, 1], [0.9, 1.05, 0.0, 0.0, 0]


@pytest.mark.parametrize("workers", [0, 1])
def test_the_last_fifth_is_plain_also_in_workers_that_persist(workers):
    loader = DataLoader(Steps(), batch_size=None, num_workers=workers, persistent_workers=bool(workers))
    assert list(seen(loader, 10)) == [VARIED] * 8 + [PLAIN] * 2


def test_a_run_that_resumes_within_the_ending_is_plain_in_every_joined_data_set():
    assert list(seen(DataLoader(ConcatDataset([Steps(), Steps()]), batch_size=None), 10, first=9)) == [PLAIN] * 2


def test_the_share():
    assert list(seen(DataLoader(Steps(), batch_size=None), 2, share=0)) == [VARIED] * 2
    with pytest.raises(InputError, match="share is 20"):
        PlainEndingHook(share=20)
