"""Two CPU ranks over loopback: through mim, and as two nodes under torchrun."""

import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import CONFIGS, ROOT, python, tiny_config
from made_data import write

from mmsrdet.engine.config import load_config
from mmsrdet.engine.testing import score_checkpoint
from mmsrdet.runs.config_files import write_config
from mmsrdet.runs.folder import RunFolder

WITNESS = """
import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook

@HOOKS.register_module()
class Witness(Hook):
    def after_train(self, runner):
        torch.save(runner.model.module.state_dict(), f"{runner.work_dir}/rank_{runner.rank}.pt")
"""


@pytest.fixture
def uneven(scenes, tmp_path):
    """In file order, rank 1 gets no boxes in its first step and only a large one in its second."""
    folder = shutil.copytree(scenes, tmp_path / "data")
    coco = json.loads((folder / "train.json").read_text())
    ids = [image["id"] for image in coco["images"]]
    coco["annotations"] = [box for box in coco["annotations"] if box["image_id"] in ids[::2]]
    coco["annotations"].append(dict(id=999, image_id=ids[5], category_id=1, bbox=[10, 5, 100, 85]))
    write(folder / "train.json", json.dumps(coco))
    val = json.loads((folder / "val.json").read_text())
    gone = val["images"].pop()["id"]  # three images do not divide between two ranks
    val["annotations"] = [box for box in val["annotations"] if box["image_id"] != gone]
    write(folder / "val.json", json.dumps(val))
    return folder


def through_mim(folder, port, env):
    command = "train", "mmsrdet", "my.py", "--launcher", "pytorch", "--gpus", 2, "--port", port
    python("-m", "mim", *command, cwd=folder, **env)


def as_two_nodes(folder, port, env):
    """They share the run folder, but not the folder that they start in. Neither says --launcher."""

    def node(rank):
        (own := folder / f"node_{rank}").mkdir()
        places = "--nnodes", 2, "--node-rank", rank, "--master-addr", "127.0.0.1", "--master-port", port
        command = ROOT / "tools/train.py", folder / "my.py", "--work-dir", folder / "work_dirs/my"
        python("-m", "torch.distributed.run", *places, *command, cwd=own, **env)

    with ThreadPoolExecutor(2) as nodes:
        list(nodes.map(node, range(2)))


@pytest.mark.parametrize(
    ("name", "options", "start"),
    [
        ("sr/sr_r18.py", {"optim_wrapper.accumulative_counts": 2}, through_mim),
        ("sr/sr_fast_r18.py", {"precision": "mixed", "model.test_cfg.rpn.score_thr": 0.0}, as_two_nodes),
        ("imitation/ablations/light_fine_grained.py", {}, through_mim),
    ],
)
def test_the_ranks_agree_and_validate_as_one_process(name, options, start, base_run, quick, uneven, tmp_path):
    options = quick | options | {"data_root": str(uneven), "train_dataloader.sampler.shuffle": False}
    if "light" in name:
        cfg = load_config(
            CONFIGS / name, options | {"model.teacher.run": str(base_run.path), "train_dataloader.batch_size": 2}
        )
    else:
        cfg = tiny_config(name, options)
    write(tmp_path / "witness.py", WITNESS)
    watched = dict(custom_imports=dict(imports=["witness"]), custom_hooks=[dict(type="Witness")])
    write_config(tmp_path / "my.py", cfg.to_dict() | watched, heading="")
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    start(tmp_path, port, dict(CUDA_VISIBLE_DEVICES="", PYTHONPATH=str(tmp_path)))
    run = RunFolder.open(tmp_path / "work_dirs/my")
    for stage in cfg.get("stages", ["train"]):
        assert torch.load(run.path / stage / "epoch_2.pth")["meta"]["iter"] == 4
        torch.testing.assert_close(
            *(torch.load(run.path / stage / f"rank_{rank}.pt") for rank in (0, 1)), atol=0, rtol=0
        )
    assert score_checkpoint(cfg, run.weights, tmp_path / "alone") == run.metrics()
    assert (tmp_path / "alone/results.json").read_text() == run.results.read_text() != "[]\n"
