"""What earlier releases wrote opens today. No weights are kept in the repository, so each release makes them anew."""

import io
import shutil
import subprocess
import tarfile
from contextlib import nullcontext

import numpy as np
import onnx
import pytest
import torch
from helpers import ROOT, python

from mmsrdet.engine.config import load_config
from mmsrdet.engine.testing import score_checkpoint
from mmsrdet.engine.training import train
from mmsrdet.errors import InputError
from mmsrdet.files import read_json
from mmsrdet.inference import Predictor
from mmsrdet.inference.torch_model import TorchModel
from mmsrdet.inference.tracing import trace
from mmsrdet.runs.folder import RunFolder

RELEASES = {"0.2": "63b9358", "0.3": "c915ef4"}
MAKE_RUNS = """
import importlib.util, pkgutil, sys
pkgutil.find_loader = importlib.util.find_spec  # those releases did not run on Python 3.14
import numpy as np
import mmsrdet
from mmsrdet.datasets.scenes import write_scenes
from mmsrdet.engine.config import load_config
from mmsrdet.engine.training import train
from mmsrdet.inference import Predictor
from pathlib import Path

assert Path(mmsrdet.__file__).is_relative_to(Path.cwd())
sys.path.append("tests")
from helpers import tiny_config
if mmsrdet.__version__ < "0.3":
    from mmsrdet.inference.export_onnx import export_onnx
else:
    from mmsrdet.export.onnx_file import export_onnx

write_scenes(Path("data"), train=4, val=2, size=(128, 96))
quick = {"data_root": "data", "train_cfg.max_epochs": 1}
sr = train(tiny_config("sr/sr_r18.py", quick | {"stages.sr.train_cfg.max_epochs": 2}), "sr")
fast = {"model.test_cfg.rpn.score_thr": 0.0, "model.test_cfg.rpn.max_per_img": 30, "train_cfg.max_epochs": 2}
if mmsrdet.__version__ < "0.3":
    train(tiny_config("sr/sr_fast_r18.py", quick | fast), "fast")
else:
    fast |= {"model.backbone.init_cfg": None, "precision": "float32", "train_dataloader.sampler.length": 6}
    fast |= {"train_dataloader.dataset.pipeline.1.size": 96, "model.test_cfg.rcnn.score_thr": 0.0}
    train(load_config("configs/sr/sr_fast_n.py", quick | fast), "fast")
export_onnx(sr, "sr.onnx", scored=False)
for model in ("sr", "fast", "sr.onnx"):
    found = Predictor(model)("data/images/val_000001.jpg")
    np.savez(model + ".npz", boxes=found.boxes, scores=found.scores)
"""


@pytest.fixture(scope="module", params=RELEASES.values(), ids=RELEASES)
def released(request, tmp_path_factory):
    command = ["git", "-C", ROOT, "archive", request.param, "mmsrdet", "configs", "tests/helpers.py"]
    archive = shutil.which("git") and subprocess.run(command, capture_output=True)
    if not archive or archive.returncode:
        pytest.skip(f"this copy has no git history that reaches {request.param}")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, [file for file in files if not file.issym()])
    python("-c", MAKE_RUNS, cwd=folder)
    return folder


def scores_in(results):
    return sorted(row["score"] for row in read_json(results))


def test_its_runs_checkpoints_and_onnx_files_open(released, tmp_path, monkeypatch):
    """One test, so that the release runs once however the tests are shared among processes."""
    # Training has changed in these two ways, which the changelog states. In all else a run resumes exactly.
    monkeypatch.setattr("mmsrdet.models.sr.target._aligned_with_half_size", nullcontext)
    monkeypatch.setattr("mmsrdet.datasets.mosaic._ROOM", 1.1)
    for model in ("sr", "fast", "sr.onnx"):
        found, then = (
            Predictor(released / model)(released / "data/images/val_000001.jpg"),
            np.load(released / f"{model}.npz"),
        )
        assert len(then["scores"]) > 5
        np.testing.assert_allclose(found.scores, then["scores"], atol=1e-5)
        np.testing.assert_allclose(np.sort(found.boxes, axis=0), np.sort(then["boxes"], axis=0), atol=0.01)

    for name, stage in (("sr", "sr"), ("fast", "train")):
        run = RunFolder.open(released / name)
        assert score_checkpoint(load_config(run.config_file), run.weights, tmp_path / name) == pytest.approx(
            run.metrics()
        )
        assert scores_in(tmp_path / name / "results.json") == pytest.approx(scores_in(run.results), abs=1e-5)
        assert len(run.labels("val").records) == 2 and run.thresholds().keys() == run.classes().keys()
        assert len(Predictor(run.path / stage / "epoch_1.pth")(released / "data/images/val_000001.jpg"))

        # As if it had been stopped after the first of this stage's two epochs.
        stopped = RunFolder(
            shutil.copytree(run.path, tmp_path / f"stopped_{name}", ignore=shutil.ignore_patterns("finetune"))
        )
        for file in (stopped.metrics_file, stopped.path / stage / "metrics.json", stopped.path / stage / "epoch_2.pth"):
            file.unlink()
        train(load_config(stopped.recipe), stopped.path, resume=True)
        before, after = (torch.load(folder.path / stage / "epoch_2.pth") for folder in (run, stopped))
        assert after["meta"]["iter"] == before["meta"]["iter"]
        torch.testing.assert_close(after["state_dict"], before["state_dict"], atol=1e-5, rtol=0)


def test_the_files_of_a_newer_release_are_refused(base_run, tmp_path):
    run = RunFolder(shutil.copytree(base_run.path, tmp_path / "run"))
    graph = trace(TorchModel.of_run(run, "cpu"))
    next(entry for entry in graph.metadata_props if entry.key == "mmsrdet_format").value = "99"
    onnx.save(graph, tmp_path / "model.onnx")
    with pytest.raises(InputError, match=r"model\.onnx: written by a newer mmsrdet"):
        Predictor(tmp_path / "model.onnx")
    checkpoint = torch.load(run.weights)
    checkpoint["meta"]["mmsrdet_format"] = 99
    torch.save(checkpoint, run.weights)
    with pytest.raises(InputError, match=r"final\.pth: written by a newer mmsrdet"):
        Predictor(run.path)
    run.config_file.write_text(run.config_file.read_text() + "\nrun_format = 99\n")
    with pytest.raises(InputError, match=r"config\.py: written by a newer mmsrdet"):
        Predictor(run.path)
