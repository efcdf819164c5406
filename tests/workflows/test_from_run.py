"""`new_config --from`."""

import json
import shutil

import pytest
import torch
from helpers import CONFIGS, model_of, untrained_run, weights
from in_process import printed_by

from mmsrdet.engine.config import load_config
from mmsrdet.engine.plan import checked
from mmsrdet.engine.training import train
from mmsrdet.errors import InputError
from mmsrdet.workflows.from_run import StartingRun
from mmsrdet.workflows.recipe_types import Request


def test_a_run_keeps_its_model_and_what_it_knows_of_renumbered_classes(detecting_run, shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    for file in data.glob("*.json"):
        labels = json.loads(file.read_text())
        labels["categories"] = [dict(id=0, name="star"), dict(id=1, name="square"), dict(id=2, name="disc")]
        labels["annotations"][0]["category_id"] = 0
        file.write_text(json.dumps(labels))
    said = printed_by("new_config", data, "--from", detecting_run.best_weights, "--out", tmp_path / "my.py")
    assert "which knows 2 of the 3 classes" in said
    still = {"optim_wrapper.optimizer.lr": 0, "train_cfg.max_epochs": 1, "train_dataloader.sampler.length": 3}
    run = train(load_config(tmp_path / "my.py", still | {"pictures": False}), tmp_path / "run")
    assert run.config().classes == ("star", "square", "disc")
    assert run.config().model.backbone == detecting_run.config().model.backbone
    key = "roi_head.bbox_head.fc_cls.weight"
    assert torch.equal(weights(run.weights)[key][1:], weights(detecting_run.best_weights)[key])
    assert run.metrics()["coco/bbox_mAP/disc"] > 0.5 * detecting_run.metrics()["coco/bbox_mAP/disc"] > 0.1


@pytest.mark.parametrize(("stage", "stages"), [("", ["base", "sr", "finetune"]), ("base", ["train"])])
def test_a_run_of_the_papers_stages_is_fine_tuned_in_them(stage, stages, sr_run, shapes, tmp_path):
    printed_by("new_config", shapes, "--from", sr_run.path / stage, "--out", tmp_path / "my.py")
    plan = checked(load_config(tmp_path / "my.py"))
    assert list(plan.stages) == stages and plan.load_from.source == str(sr_run.path / stage / "final.pth")
    ours, theirs = model_of(plan.stages[stages[-1]]).state_dict(), plan.load_from.state
    assert all("fc_cls" in key or "fc_reg" in key for key in theirs if ours[key].shape != theirs[key].shape)


def test_a_fine_tuned_model_can_be_taught(detecting_run, base_run, scenes, tmp_path):
    printed_by(
        "new_config", scenes, "--from", detecting_run.path, "--teacher", base_run.path, "--out", tmp_path / "my.py"
    )
    model = load_config(tmp_path / "my.py").model
    assert model.type == "ImitationDetector" and model.student.backbone == detecting_run.config().model.backbone


def test_the_recipe_and_the_size_are_the_runs_and_others_are_refused(tmp_path):
    start = StartingRun.open(untrained_run(load_config(CONFIGS / "sr/sr_fast_n.py"), tmp_path))
    assert start.completed(Request(None)) == start.completed(Request("sr-fast", "n")) == Request("sr-fast", "n")
    for request in [Request("fpn"), Request(None, "m"), Request("sr-fast", backbone="resnet18")]:
        with pytest.raises(InputError, match="--from keeps the model of"):
            start.completed(request)
