"""The commands as users type them: through mim, from each kind of install."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
import torch
from helpers import CONFIGS, ROOT, TINY, python, tool
from made_data import write
from mmdet.apis import inference_detector, init_detector

from mmsrdet.engine.config import load_config
from mmsrdet.engine.training import train
from mmsrdet.inference import Predictor
from mmsrdet.runs.folder import RunFolder


@pytest.mark.parametrize("script", sorted((ROOT / "tools").rglob("*.py")), ids=lambda path: path.stem)
def test_help_needs_no_torch(script):
    output = python("-X", "importtime", script, "--help")
    assert "usage:" in output and " torch\n" not in output


def test_scoring_tables_and_new_config_need_no_torch():
    modules = "evaluation.from_files", "workflows.compare", "reports.dataset_report", "workflows.new_config"
    modules += "inference.predict_files", "inference.onnx_model", "reports.receptive_field", "reports.side_by_side"
    imports = "; ".join(f"import mmsrdet.{module}" for module in modules)
    assert python("-c", f"{imports}; import sys; print('torch' in sys.modules)").strip() == "False"


def start(*args, cwd):
    """In a process group of its own, as under a terminal, and with both streams in the order that they are seen."""
    return subprocess.Popen(
        [sys.executable, *map(str, args)],
        cwd=cwd,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run mmsrdet dataset_report absent", "absent: no such file"),
        ("test mmsrdet broken.py --checkpoint x --bogus", "test.py: error: "),
        ("train mmsrdet broken.py", "error: broken.py: SyntaxError"),
        ("train mmsrdet broken.py --launcher pytorch --gpus 2", "error: broken.py: SyntaxError"),
    ],
)
def test_through_mim_only_its_one_word_follows_the_cause(command, cause, tmp_path):
    write(tmp_path / "broken.py", "model = dict(")
    process = start("-m", "mim", *command.split(), cwd=tmp_path)
    output = process.communicate()[0]
    *_, ours, mims = filter(None, output.splitlines())
    assert process.returncode == 1 and "Traceback" not in output
    assert cause in ours and mims == "Aborted!"


@pytest.mark.parametrize(("way", "status"), [([ROOT / "tools/train.py"], 130), (["-m", "mim", "train", "mmsrdet"], 1)])
def test_ctrl_c_gives_no_traceback(way, status, tmp_path):
    write(tmp_path / "slow.py", 'print("reading", flush=True)\n__import__("time").sleep(60)')
    process = start(*way, "slow.py", cwd=tmp_path)
    assert "reading\n" in process.stdout
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.stdout.read()
    assert process.wait() == status


def install(kind, folder):
    """The environment in which Python finds that install first."""
    if kind == "checkout":
        return {}
    pip = "-m", "pip", "--quiet"
    source = f"git+{ROOT.as_uri()}"
    if kind == "wheel":
        skipped = shutil.ignore_patterns(".venv", ".git", "work_dirs", "data", "build", "*.egg-info")
        copy = shutil.copytree(ROOT, folder / "source", symlinks=True, ignore=skipped)
        python(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", folder, copy)
        shutil.rmtree(copy)
        (source,) = folder.glob("*.whl")
    elif not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    python(*pip, "install", "--no-deps", "--no-build-isolation", "--target", folder / "site", source)
    return dict(PYTHONPATH=str(folder / "site"))


@pytest.mark.parametrize("kind", ["checkout", "wheel", "git"])
def test_mim_makes_a_config_trains_and_tests(kind, scenes, tmp_path):
    env = install(kind, tmp_path)

    def mim(command, *args):
        return python("-m", "mim", command, "mmsrdet", *args, cwd=tmp_path, **env)

    mim("run", "new_config", scenes, "--recipe", "light", "--out", "my.py")
    log = mim("train", "my.py", "--amp", "--cfg-options", "train_cfg.max_epochs=1")
    assert env.get("PYTHONPATH", "") in log and "mixed precision" in log
    ours = log[: log.index("Training finished")]  # mim's own warnings follow
    assert len(ours.splitlines()) < 10 and "WARNING" not in ours
    assert "(published: Noh" in mim("run", "benchmark_table", "work_dirs/my", "--published")
    mim("test", "my.py", "--checkpoint", "work_dirs/my/final.pth", "--work-dir", "tested")
    assert (
        json.loads((tmp_path / "tested/metrics.json").read_text())
        == RunFolder.open(tmp_path / "work_dirs/my").metrics()
    )


@pytest.mark.parametrize(
    ("stock", "head"),
    [
        ("faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py", "roi_head.bbox_head"),
        ("retinanet/retinanet_r50_fpn_1x_coco.py", "bbox_head"),
    ],
)
def test_a_stock_mmdet_config_trains(stock, head, scenes, tmp_path):
    classes = [category["name"] for category in json.loads((scenes / "val.json").read_text())["categories"]]
    options = {"data_root": str(scenes), "train_cfg.max_epochs": 1, "val_evaluator.ann_file": str(scenes / "val.json")}
    options |= {"model.backbone.depth": 18, "model.backbone.init_cfg.checkpoint": "torchvision://resnet18"}
    options |= {"model.neck.in_channels": [64, 128, 256, 512], f"model.{head}.num_classes": 5}
    for split, resize in dict(train=2, val=1).items():
        dataset = dict(ann_file=f"{split}.json", data_prefix=dict(img="images"), metainfo=dict(classes=classes))
        options[f"{split}_dataloader"] = dict(num_workers=0, persistent_workers=False, dataset=dataset)
        options[f"{split}_dataloader.dataset.pipeline.{resize}.scale"] = (128, 96)
    options |= {"model.train_cfg.rcnn.sampler.num": 16, "model.test_cfg.rpn.max_per_img": 16} if "roi" in head else {}
    options |= {} if "roi" in head else {"model.test_cfg.score_thr": 0.0, "model.test_cfg.nms_pre": 50}
    run = train(load_config(write(tmp_path / "stock.py", f'_base_ = "mmdet::{stock}"'), options), tmp_path / "run")
    assert run.metrics()["coco/bbox_mAP"] >= 0 and run.metrics()["coco/bbox_mAP_l"] is None
    assert torch.load(run.path / "train/epoch_1.pth")["meta"]["iter"] == 4
    assert len(run.labels("val").records) == 4
    image = scenes / "images/val_000001.jpg"
    theirs = inference_detector(
        init_detector(run.config_file, str(run.weights), palette="random", device="cpu"), image.as_posix()
    )
    assert Predictor(run.path)(image).scores[:5] == pytest.approx(theirs.pred_instances.scores[:5].numpy(), abs=0.01)


def test_train_speed_times_each_arm(scenes):
    options = [f"{key}={value}" for key, value in TINY.items()]
    arm = f"{CONFIGS / 'baselines/base_r18.py'} accelerate=False"
    done = tool("train_speed", arm, "--steps", 1, "--rounds", 1, "--cfg-options", f"data_root={scenes}", *options)
    name, milliseconds, ratio = (cell.strip() for cell in done.stdout.splitlines()[-1].split("|")[1:-1])
    assert (name, ratio) == ("base_r18 accelerate=False", "1.00×") and float(milliseconds) > 0
