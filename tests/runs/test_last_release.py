"""What release 0.2 wrote opens today. No weights are kept in the repository, so that release makes them anew."""

import io
import shutil
import subprocess
import tarfile

import numpy as np
import pytest
import torch
from helpers import ROOT, python

from mmsrdet.engine.config import load_config
from mmsrdet.engine.testing import score_checkpoint
from mmsrdet.engine.training import train
from mmsrdet.files import read_json
from mmsrdet.inference import Predictor
from mmsrdet.runs.folder import RunFolder

RELEASE = "63b9358"
MAKE_RUNS = """
import sys
import numpy as np
import mmsrdet
from mmsrdet.datasets.scenes import write_scenes
from mmsrdet.engine.config import load_config
from mmsrdet.engine.training import train
from mmsrdet.inference.export_onnx import export_onnx
from mmsrdet.inference import Predictor
from pathlib import Path

assert Path(mmsrdet.__file__).is_relative_to(Path.cwd())
sys.path.append("tests")
from helpers import tiny_config

write_scenes(Path("data"), train=4, val=2, size=(128, 96))
quick = {"data_root": "data", "train_cfg.max_epochs": 1}
sr = train(tiny_config("sr/sr_r18.py", quick | {"stages.sr.train_cfg.max_epochs": 2}), "sr")
fast = {"model.test_cfg.rpn.score_thr": 0.0, "model.test_cfg.rpn.max_per_img": 30, "train_cfg.max_epochs": 2}
train(tiny_config("sr/sr_fast_r18.py", quick | fast), "fast")
export_onnx(sr, "sr.onnx", scored=False)
for model in ("sr", "fast", "sr.onnx"):
    found = Predictor(model)("data/images/val_000001.jpg")
    np.savez(model + ".npz", boxes=found.boxes, scores=found.scores)
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    command = ["git", "-C", ROOT, "archive", RELEASE, "mmsrdet", "configs", "tests/helpers.py"]
    archive = shutil.which("git") and subprocess.run(command, capture_output=True)
    if not archive or archive.returncode:
        pytest.skip(f"this copy has no git history that reaches {RELEASE}")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, [file for file in files if not file.issym()])
    python("-c", MAKE_RUNS, cwd=folder)
    return folder


def scores_in(results):
    return sorted(row["score"] for row in read_json(results))


def test_its_runs_checkpoints_and_onnx_files_open(released, tmp_path):
    """One test, so that the release runs once however the tests are shared among processes."""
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
        assert len(run.labels("val").records) == 2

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
