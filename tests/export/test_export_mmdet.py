import json
import subprocess
import sys

import pytest
from helpers import tiny_config

from mmsrdet.engine.training import train
from mmsrdet.errors import InputError
from mmsrdet.export.mmdet_files import export_mmdet

# Plain mmdet in a process that cannot import mmsrdet. It gets the ops alone, in place of a compiled mmcv.
PLAIN_MMDET = """
import importlib.util, json, pkgutil, sys
pkgutil.find_loader = importlib.util.find_spec  # which stock mmengine calls, and Python 3.14 has removed
sys.modules["mmsrdet"] = None
spec = importlib.util.spec_from_file_location("mmcv._ext", sys.argv[1])
sys.modules["mmcv._ext"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["mmcv._ext"])
from mmdet.apis import inference_detector, init_detector
model = init_detector(sys.argv[2] + "/config.py", sys.argv[2] + "/final.pth", device="cpu")
found = inference_detector(model, sys.argv[3]).pred_instances
print(json.dumps([model.dataset_meta["classes"], found.scores.tolist()]))
"""


def test_a_stock_student_gives_the_same_detections_without_mmsrdet(base_run, quick, scenes, tmp_path):
    from mmsrdet.compat import ops

    cfg = tiny_config("baselines/fpn_r18.py", quick)
    teacher, losses = dict(run=str(base_run.path)), [dict(type="FeatureImitationLoss")]
    cfg.model = dict(type="ImitationDetector", student=cfg.model, teacher=teacher, losses=losses)
    run = train(cfg, tmp_path / "run")
    arguments = ops.__file__, export_mmdet(run, tmp_path / "out"), scenes / "images/val_000001.jpg"
    done = subprocess.run([sys.executable, "-c", PLAIN_MMDET, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    classes, scores = json.loads(done.stdout.splitlines()[-1])
    expected = [result["score"] for result in json.loads(run.results.read_text()) if result["image_id"] == 1]
    assert classes[0] == "limit_30" and expected and scores == pytest.approx(expected, abs=1e-4)


def test_our_own_parts_and_a_folder_in_use_are_refused(sr_run, base_run, tmp_path):
    with pytest.raises(InputError, match=r"model\.roi_head is SRRoIHead"):
        export_mmdet(sr_run, tmp_path)
    with pytest.raises(InputError, match="one of the files of the run"):
        export_mmdet(base_run, base_run.path)
