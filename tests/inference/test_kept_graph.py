import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import ROOT, python, variant
from mmdet.models import ResNet
from mmdet.registry import MODELS

from mmsrdet.inference import Predictor, kept_graph
from mmsrdet.inference.found import unmatched
from mmsrdet.inference.kept_graph import keep_graph
from mmsrdet.inference.onnx_model import OnnxModel
from mmsrdet.inference.torch_model import TorchModel
from mmsrdet.runs.checkpoints import read_checkpoint, write_checkpoint
from mmsrdet.runs.folder import RunFolder


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MMSRDET_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/graphs"


@pytest.fixture(scope="module")
def with_graph(detecting_run, tmp_path_factory):
    run = variant(detecting_run, tmp_path_factory.mktemp("kept") / "run", {})
    keep_graph(run)
    return run


@pytest.fixture
def run(with_graph, tmp_path, cache):
    """A copy, as on another machine."""
    return RunFolder(shutil.copytree(with_graph.path, tmp_path / "run"))


@pytest.fixture
def image(shapes):
    return shapes / "images/val_1.png"


def assert_like_torch(run, image):
    predictor = Predictor(run.path, device="cpu")
    found = predictor(image)
    assert len(found) and unmatched(found, Predictor(run.path, device="cpu", runtime="torch")(image)) == 0
    return predictor


def test_the_command_loads_no_torch_and_gives_its_boxes(run, image, cache, tmp_path):
    command = ROOT / "tools/predict.py", run.path, image, "--device", "cpu", "--out", tmp_path / "out"
    log = python("-X", "importtime", *command)
    assert " torch\n" not in log and " mmdet\n" not in log and not cache.exists()
    scores = [row["score"] for row in json.loads((tmp_path / "out/results.json").read_text())]
    assert scores == pytest.approx(Predictor(run.path, runtime="torch")(image).scores.tolist(), abs=1e-4)
    assert Predictor(run.path).model.thresholds == run.thresholds() != {}


def change_weights(run):
    saved, before = read_checkpoint(run.weights), run.weights.stat()
    saved["state_dict"]["roi_head.bbox_head.fc_reg.bias"] += 1
    write_checkpoint(run.weights, saved)
    os.utime(run.weights, ns=(before.st_atime_ns, before.st_mtime_ns))


def change_config(run):
    with run.config_file.open("a") as file:
        file.write("model['test_cfg']['rcnn']['max_per_img'] = 1\n")


def cut_graph(run):
    os.truncate(run.path / ".graph.onnx", 5000)


@pytest.mark.parametrize("change", [change_weights, change_config, cut_graph])
def test_a_stale_or_damaged_graph_is_made_again_outside_the_run(change, run, image, cache, monkeypatch):
    change(run)
    before = {path: path.stat().st_mtime_ns for path in run.path.rglob("*")}
    assert isinstance(assert_like_torch(run, image).model, OnnxModel)
    assert {path: path.stat().st_mtime_ns for path in run.path.rglob("*")} == before
    monkeypatch.delattr(TorchModel, "of_run")
    assert len(Predictor(run.path, device="cpu")(image)) and len(list(cache.iterdir())) == 1


def test_the_digest_follows_the_thresholds_and_our_code(run, monkeypatch):
    first = kept_graph._digest_of(run)
    run.thresholds_file.write_text('{"disc": 0.9}')
    second = kept_graph._digest_of(run)
    monkeypatch.setattr(kept_graph, "_SHAPING_FOLDERS", ["models"])
    assert len({first, second, kept_graph._digest_of(run)}) == 3


def test_with_nowhere_to_write_it_still_predicts(run, image, cache):
    cut_graph(run)
    cache.parent.write_text("a file, so that even root cannot make the folder")
    assert isinstance(assert_like_torch(run, image).model, OnnxModel)


def test_writers_at_once_or_interrupted_leave_one_whole_file(tmp_path, monkeypatch):
    path, contents = tmp_path / "a.onnx", [bytes([number]) * 200_000 for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda content: kept_graph._write(path, content), contents))

    def interrupted(self, content):
        self.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        kept_graph._write(path, b"new")
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() in contents


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setattr(kept_graph, "_CACHE_BYTES", 25)
    for name, used in dict(a=30, b=10, c=20).items():
        (tmp_path / f"{name}.onnx").write_bytes(bytes(10))
        os.utime(tmp_path / f"{name}.onnx", (used, used))
    kept_graph._trim(tmp_path)
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["a", "c"]


@MODELS.register_module(force=True)
class BranchingResNet(ResNet):
    def forward(self, x):
        return super().forward(x if x.shape[2] > 100 else -x)


def test_a_users_layer_or_one_that_branches_on_size_stays_in_pytorch(run, cache, tmp_path, monkeypatch):
    options = {"model.backbone.type": "BranchingResNet", "model.test_cfg.rcnn.score_thr": 1.0}
    model = Predictor(variant(run, tmp_path / "own", options).path, device="cpu").model
    assert isinstance(model, TorchModel) and not cache.exists()
    monkeypatch.setattr(kept_graph, "_has_users_code", lambda model: False)
    with pytest.warns(UserWarning, match="runs in PyTorch: .* differs from PyTorch on an image of 45×67"):
        assert kept_graph._graph_of(model, "") is None  # though it detects nothing
