import multiprocessing
import shutil

import numpy as np
import pytest
import torch
from helpers import assert_same_weights, tiny_config, weights
from mmdet.models import DetDataPreprocessor
from mmdet.structures import DetDataSample
from simulated_gpu import simulated_gpu

from mmsrdet.datasets.dataset import DetectionDataset
from mmsrdet.engine import device_runner
from mmsrdet.engine.borrowing import process_restored
from mmsrdet.engine.training import train
from mmsrdet.optimize.preprocessor import avoid_waits
from mmsrdet.workflows.recipe_types import whole_pipeline


def groups_in(run):
    return torch.load(run.path / "train/epoch_2.pth")["optimizer"]["param_groups"]


def resumed_after_an_epoch(run, cfg, folder):
    (folder / "train").mkdir(parents=True)
    for name in ("recipe.py", "train/epoch_1.pth"):
        shutil.copy(run.path / name, folder / name)
    return train(cfg, folder, resume=True)


def test_merged_groups_train_alike_and_either_kind_of_checkpoint_resumes(quick, tmp_path, monkeypatch):
    cfg = tiny_config("baselines/base_r18_new_layers.py", quick | {"train_dataloader.dataset.indices": 2})
    with monkeypatch.context() as as_in_older_releases:
        as_in_older_releases.setattr(device_runner, "merged_groups", list)
        unmerged = train(cfg, tmp_path / "unmerged")
    merged = train(cfg, tmp_path / "merged")
    assert len(groups_in(unmerged)) > 50
    assert [group["initial_lr"] for group in groups_in(merged)] == pytest.approx([2e-4, 1e-3])
    torch.testing.assert_close(weights(merged.weights), weights(unmerged.weights))
    for run in (unmerged, merged):
        assert_same_weights(resumed_after_an_epoch(run, cfg, tmp_path / f"{run.path.name}_resumed"), run)


def test_figures_come_from_a_gpu_in_one_transfer():
    with simulated_gpu(count_syncs=True) as gpu:
        figures = dict(loss=torch.ones((), device="cuda") * 3, acc=torch.ones(1, device="cuda"), count=7)
        read = {name: float(value) for name, value in device_runner.on_host(figures).items()}
    assert read == dict(loss=3, acc=1, count=7) and gpu.syncs.total() == 1


def test_the_preprocessor_gives_mmdets_batch_without_waiting():
    settings = dict(mean=[1, 2, 3], std=[4, 5, 6], bgr_to_rgb=True, pad_size_divisor=32, pad_value=9)
    images = [torch.randint(256, (3, *size), dtype=torch.uint8) for size in [(40, 20), (10, 70)]]
    expected = DetDataPreprocessor(**settings)(dict(inputs=images, data_samples=[DetDataSample(), DetDataSample()]))
    ours = DetDataPreprocessor(**settings)
    avoid_waits(ours)
    with simulated_gpu(count_syncs=True) as gpu:
        ours.to("cuda")
        gpu.syncs.clear()
        found = ours(dict(inputs=images, data_samples=[DetDataSample(), DetDataSample()]))
        assert found["inputs"].is_cuda and not gpu.syncs
    assert torch.equal(found["inputs"], expected["inputs"])
    assert [one.metainfo for one in found["data_samples"]] == [one.metainfo for one in expected["data_samples"]]


@pytest.mark.parametrize(
    ("cores", "logical", "workers", "threads"), [(2, 2, 2, 2), (16, 16, 2, 14), (16, 32, 2, 16), (16, 16, 8, 12)]
)
def test_threads_make_room_for_workers(cores, logical, workers, threads, monkeypatch):
    counts = {False: cores, True: logical}
    monkeypatch.setattr(device_runner, "usable_cores", lambda logical=False: counts[logical])
    assert device_runner.threads_beside(workers) == threads


def test_workers_share_the_images_that_their_parent_decoded(scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    dataset = DetectionDataset(data_root=str(data), split="train", pipeline=[lambda item: item["img"]])
    dataset.fill_cache()
    expected = np.stack([dataset[index] for index in range(len(dataset))])
    shutil.rmtree(data / "images")
    loader = torch.utils.data.DataLoader(dataset, batch_size=4, num_workers=1, multiprocessing_context="fork")
    assert np.array_equal(torch.cat(list(loader)), expected)


def test_filling_the_cache_stops_at_its_size(scenes):
    dataset = DetectionDataset(data_root=str(scenes), split="train", cache_mb=3.5 * 128 * 96 * 3 / 2**20)
    dataset.fill_cache()
    assert len(dataset.cache.entries) == 3


@pytest.mark.filterwarnings("error:Multi-processing start method")
def test_workers_train_alike_under_fork_and_forkserver(quick, tmp_path):
    """Python's default is forkserver, and mmengine's is fork. A fresh worker has to import our components itself."""
    mosaics = whole_pipeline(dict(type="CropMosaic", size=96), flip=True)
    options = quick | {"train_dataloader.num_workers": 1, "train_dataloader.dataset.pipeline": mosaics}
    options["train_cfg.max_epochs"] = 1
    runs = {}
    with process_restored():
        multiprocessing.set_start_method("forkserver", force=True)
        for method, own in dict(fork={}, forkserver={"env_cfg.mp_cfg.mp_start_method": "forkserver"}).items():
            runs[method] = train(tiny_config("baselines/base_r18.py", options | own), tmp_path / method)
            assert multiprocessing.get_start_method() == method
    assert_same_weights(*runs.values())
