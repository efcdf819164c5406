"""Two nodes over loopback must write what one process writes."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, get_ident

import av
import cv2
import numpy as np
import pytest
import torch.distributed
from helpers import ROOT
from in_process import printed_by
from made_images import Patches, painted

from mmsrdet.errors import InputError
from mmsrdet.inference.predict_files import predict_files
from mmsrdet.inference.ranks import Ranks


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_two_nodes_under_torchrun_write_the_same_files(detecting_run, shapes, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    arguments = [detecting_run.path, *sorted(shapes.glob("images/val_1*")), "--device", "cpu", "--format", "coco"]
    printed_by("predict", *arguments, "--out", tmp_path / "one")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1"]
    command = [f"--master-port={port}", ROOT / "tools/predict.py", *arguments, "--out", tmp_path / "two"]
    env = os.environ | dict(GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo")
    options = dict(env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    nodes = [subprocess.Popen([*launch, f"--node-rank={node}", *command], **options) for node in (0, 1)]
    try:
        logs = [node.communicate(timeout=300)[0] for node in nodes]
    finally:
        for node in nodes:
            node.terminate()
    assert [node.returncode for node in nodes] == [0, 0], logs
    assert ["11 files done" in log for log in logs] == [True, False]
    assert contents(tmp_path / "two") == contents(tmp_path / "one")


@pytest.fixture
def on_ranks(monkeypatch):
    """Runs `work(ranks)` in a thread for each rank, with a stand-in for gloo, and returns the futures."""

    def on_ranks(count, work):
        barrier, posted, own = Barrier(count, timeout=60), [None] * count, {}

        def all_gather_object(gathered, value):
            posted[own[get_ident()]] = value
            barrier.wait()  # a broken barrier raises a RuntimeError, as gloo does
            gathered[:] = posted
            barrier.wait()

        def as_rank(rank):
            own[get_ident()] = rank
            return work(Ranks(rank, count))

        monkeypatch.setattr(torch.distributed, "all_gather_object", all_gather_object)
        with ThreadPoolExecutor(count) as pool:
            return [pool.submit(as_rank, rank) for rank in range(count)]

    return on_ranks


def write_images(folder, count):
    folder.mkdir()
    for number in range(count):
        cv2.imwrite(str(folder / f"{number}.png"), painted((80 + number % 2, 60), [[number, 10, 50, 40]]))
    return folder


def assert_as_one_process(on_ranks, count, sources, tmp_path, **options):
    """Returns how many images or tiles each rank's model saw."""
    alone, models = Patches(), [Patches() for _ in range(count)]
    for model in (alone, *models):
        model.batch_pixels = 0
    expected = predict_files(alone, sources, tmp_path / "one", **options)
    futures = on_ranks(
        count, lambda ranks: predict_files(models[ranks.own], sources, tmp_path / "many", ranks=ranks, **options)
    )
    done, problems = futures[0].result()
    assert (done, sorted(problems)) == (expected[0], sorted(expected[1]))
    assert contents(tmp_path / "many") == contents(tmp_path / "one")
    seen = [len(model.batches) for model in models]
    assert sum(seen) == len(alone.batches)
    return seen


def test_files_are_shared_and_unreadable_ones_change_no_order(on_ranks, tmp_path):
    folder = write_images(tmp_path / "in", 8)
    for name in ("1.png", "5.png"):
        (folder / name).write_text("damaged")
    assert assert_as_one_process(on_ranks, 3, [folder], tmp_path, label_format="coco") == [3, 2, 1]


def test_one_images_tiles_are_shared(on_ranks, tmp_path):
    corners = np.mgrid[5:900:70, 5:700:70].reshape(2, -1).T
    cv2.imwrite(str(tmp_path / "a.png"), painted((950, 750), np.hstack([corners, corners + 45])))
    seen = assert_as_one_process(on_ranks, 2, [tmp_path / "a.png"], tmp_path, tile=256, label_format="yolo")
    assert min(seen) > 10 and max(seen) - min(seen) <= 3


def test_a_videos_frames_are_shared(on_ranks, tmp_path):
    with av.open(str(tmp_path / "a.avi"), "w") as file:
        stream = file.add_stream("ffv1", 10)
        stream.width, stream.height, stream.pix_fmt = 80, 60, "bgr0"
        for number in range(5):
            frame = av.VideoFrame.from_ndarray(painted((80, 60), [[number, 10, 50, 40]]), format="bgr24")
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    assert assert_as_one_process(on_ranks, 2, [tmp_path / "a.avi"], tmp_path, label_format="csv") == [3, 2]


def test_a_tile_that_fails_on_one_rank_fails_its_image_and_no_other(on_ranks, tmp_path):
    class Starved(Patches):
        def find(self, image):
            if image[..., 2].any():
                raise MemoryError("cannot allocate")
            return super().find(image)

    cv2.imwrite(str(tmp_path / "a.png"), painted((400, 200), [], [], [[350, 10, 370, 40]]))
    cv2.imwrite(str(tmp_path / "b.png"), painted((401, 200), [[350, 10, 370, 40]]))
    sources, out = sorted(tmp_path.glob("*.png")), tmp_path / "out"
    futures = on_ranks(3, lambda ranks: predict_files(Starved(), sources, out, ranks=ranks, tile=256))
    done, problems = futures[0].result()
    assert done == 1 and all("a.png" in line and "cannot allocate" in line for line in problems) and problems
    assert (out / "results.json").read_text().count('"b.png"') == 1


def test_what_stops_one_rank_before_the_work_stops_all(on_ranks, tmp_path):
    folders = [write_images(tmp_path / name, count) for name, count in dict(a=2, b=3).items()]
    for future in on_ranks(2, lambda ranks: predict_files(Patches(), [folders[ranks.own]], tmp_path, ranks=ranks)):
        with pytest.raises(InputError, match="the ranks found different files"):
            future.result()
    (tmp_path / "results.json").write_text("[]")
    for future in on_ranks(2, lambda ranks: predict_files(Patches(), folders[:1], tmp_path, ranks=ranks)):
        with pytest.raises(InputError, match="already exists"):
            future.result()


def test_ranks_that_fall_out_of_step_stop_rather_than_mix_images(on_ranks, tmp_path):
    folders = [write_images(tmp_path / name, 2) for name in "abc"]
    (folders[1] / "0.png").write_text("damaged on this machine alone")
    out = tmp_path / "out"
    futures = on_ranks(3, lambda ranks: predict_files(Patches(), [folders[ranks.own]], out, ranks=ranks))
    assert futures[0].result() == (0, ["stopped after 0 of 2 images, as the ranks fell out of step at 0.png"])
    assert (out / "unfinished.txt").exists()
