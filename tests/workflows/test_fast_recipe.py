import shutil

import pytest
from helpers import CONFIGS, assert_same_weights, batch, model_of, tool

from mmsrdet.datasets.records import Box, Labels, Record
from mmsrdet.datasets.sizing import Sizing
from mmsrdet.datasets.splits import choose_splits
from mmsrdet.engine.config import load_config
from mmsrdet.engine.training import train
from mmsrdet.errors import InputError
from mmsrdet.export.onnx_file import export_onnx
from mmsrdet.models import TimmBackbone
from mmsrdet.runs.folder import RunFolder
from mmsrdet.workflows import budget
from mmsrdet.workflows.fast_recipe import SIZES
from mmsrdet.workflows.new_config import check_request, new_config
from mmsrdet.workflows.recipe_types import Request, TrainingData
from mmsrdet.workflows.recipes import settings_for


@pytest.fixture(autouse=True)
def _no_files(monkeypatch):
    monkeypatch.setattr("mmsrdet.datasets.cells.is_windowed", lambda _: False)


def settings_of(side, sizes, size="s", per_image=1, **request):
    records = [
        Record(n, "a.png", side, side, boxes=[Box("a", (0, 0, own, own))] * per_image) for n, own in enumerate(sizes)
    ]
    labels = Labels("", {"a": 1}, records)
    return settings_for(Request("sr-fast", size, **request), TrainingData(labels, Sizing.of(labels), flip=True))


def steps_of(settings):
    loader = settings.train_loader
    return settings.others["train_cfg"]["max_epochs"] * loader["sampler"]["length"] // loader["batch_size"]


@pytest.mark.parametrize(
    ("side", "size", "scales"),
    [
        (500, 2, [3, 3]),
        (500, 6, [1, 2]),
        (500, 10, [1, 1.25]),
        (500, 40, [1, 1]),
        (500, 360, [0.2, 0.2]),
        (3200, 200, [0.2, 0.2]),
        (3200, 36, [0.28, 0.5]),
    ],
)
def test_the_input_scale_suits_the_objects(side, size, scales):
    each = [settings_of(side, [size], name) for name in "ns"]
    assert [one.scale for one in each] == scales
    for one in each:
        assert one.train_loader["dataset"]["pipeline"][1]["scale_factor"] == one.test_pipeline[1]["scale_factor"]


@pytest.mark.parametrize(
    ("sizes", "scale"),
    [([240] * 100, 0.3), ([60] * 5 + [240] * 95, 0.4), ([12] * 5 + [240] * 95, 0.87), ([72] * 95 + [416] * 5, 0.5)],
)
def test_large_objects_are_shrunk_as_far_as_the_few_smallest_allow(sizes, scale):
    assert settings_of(500, sizes).scale == scale


def test_large_objects_among_small_ones_get_larger_mosaics_and_coarser_levels():
    small, mixed = settings_of(600, [18] * 50), settings_of(600, [18] * 50 + [400] * 5)
    assert [one.train_loader["dataset"]["pipeline"][1]["size"] for one in (small, mixed)] == [256, 480]
    assert [one.model["rpn_head"].get("strides") for one in (small, mixed)] == [None, [8, 16, 32]]


def test_large_images_are_served_in_cells_and_crowds_raise_the_limits():
    assert "cell" not in settings_of(700, [18]).train_loader["dataset"]
    assert settings_of(3000, [18] * 200 + [1000]).train_loader["dataset"]["cell"] == 1200
    crowded = settings_of(3000, [18], per_image=300)
    assert crowded.train_loader["dataset"]["cell"] == 512
    assert crowded.model["test_cfg"] == dict(rpn=dict(nms_pre=2700, max_per_img=900), rcnn=dict(max_per_img=450))


def test_the_length_follows_the_amount_of_data():
    lengths = [steps_of(settings_of(300, [18] * images)) for images in (10, 500, 2000, 30_000)]
    assert lengths == [1500, 3000, 6000, 20_000]
    assert steps_of(settings_of(300, [18] * 10, length=0.01)) == 15


@pytest.mark.parametrize("size", SIZES)
def test_each_size_trains_on_three_levels_too(size):
    cfg = load_config(CONFIGS / f"sr/sr_fast_{size}.py")
    cfg.merge_from_dict(dict(model=settings_of(600, [18] * 50 + [400] * 5, size).model))
    model = model_of(cfg)
    model.parse_losses(model.loss(*batch([[10, 10, 30, 30], [2, 2, 120, 90]], [])))[0].backward()
    assert all(weight.grad is not None for weight in model.parameters())


def test_another_backbone_brings_its_channels_normalisation_and_weights(scenes, tmp_path):
    new_config(choose_splits(scenes), Request("sr-fast", backbone="tf_efficientnet_lite0"), tmp_path / "my.py")
    model = (cfg := load_config(tmp_path / "my.py")).model
    assert (model.neck.in_channels, model.data_preprocessor.std) == ([40, 112], [127.5] * 3)
    assert model.backbone.init_cfg == dict(type="Pretrained", checkpoint="hf://timm/tf_efficientnet_lite0.in1k")
    assert model_of(cfg).roi_head.generator.sub[0].in_channels == 24


def test_the_options_of_sr_fast_are_refused_with_another_recipe(scenes, tmp_path):
    with pytest.raises(InputError, match="go with --recipe sr-fast"):
        check_request(Request("fpn", size="n"), tmp_path / "my.py")
    done = tool("new_config", scenes, "--recipe", "sr-fast", "--minutes", "nan", "--out", tmp_path / "my.py")
    assert "must be above 0" in done.stderr


@pytest.mark.parametrize(("recipe", "epochs"), [("sr-fast", 10), ("fpn", 400)])
def test_minutes_scale_the_schedule_by_the_time_that_is_left_for_it(recipe, epochs, scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "duration_of", lambda *_: budget.Duration(training=90, fixed=60))
    splits = choose_splits(scenes)
    new_config(splits, Request(recipe), tmp_path / "timed.py", minutes=4)
    new_config(splits, Request(recipe, length=2), tmp_path / "twice.py")
    assert (tmp_path / "timed.py").read_text() == (tmp_path / "twice.py").read_text()
    assert load_config(tmp_path / "timed.py").train_cfg.max_epochs == epochs
    with pytest.raises(InputError, match=r"--minutes 0\.5: starting and validating alone take about 1\.0"):
        new_config(splits, Request(recipe), tmp_path / "none.py", minutes=0.5)


def test_a_duration_is_the_steps_times_their_cost(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(budget.StepTimer, "seconds_a_step", lambda _: 0.25)
    monkeypatch.setattr(budget, "_loading_seconds", lambda _: 0.05)
    monkeypatch.setattr(TimmBackbone, "init_weights", lambda _: None)
    new_config(choose_splits(scenes), Request("sr-fast", "n"), tmp_path / "my.py")
    duration = budget.duration_of(tmp_path / "my.py", validation_pixels=10 * 3 * 256**2)
    assert duration == pytest.approx((1000 * 0.3 + 9 * 0.4 * 10 * 0.25, 15 + 0.4 * 10 * 0.25))


def from_nothing(data, steps, epochs=1):
    options = {"data_root": str(data), "model.backbone.init_cfg": None, "train_cfg.max_epochs": epochs}
    options |= {"train_dataloader.sampler.length": 3 * steps, "train_dataloader.dataset.pipeline.1.size": 96}
    options |= {"optim_wrapper.paramwise_cfg": None, "param_scheduler.0.end": 10}
    return load_config(CONFIGS / "sr/sr_fast_n.py", options)


def test_it_learns_from_nothing_and_exports_with_no_hub(shapes, tmp_path, monkeypatch):
    run = train(from_nothing(shapes, 200), tmp_path / "run")
    assert run.metrics()["coco/bbox_mAP_50"] > 0.9
    text = run.config_file.read_text()
    assert "init_cfg=None" in text
    run.config_file.write_text(text.replace("init_cfg=None", "init_cfg=dict(type='Pretrained')"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    export_onnx(run, tmp_path / "model.onnx")  # which checks the file against PyTorch


def test_a_resumed_run_ends_as_an_unbroken_one(shapes, tmp_path):
    whole = train(from_nothing(shapes, 2, epochs=2), tmp_path / "whole")
    broken = RunFolder(shutil.copytree(whole.path, tmp_path / "broken"))
    for name in ("metrics.json", "final.pth", "train/metrics.json", "train/final.pth", "train/epoch_2.pth"):
        (broken.path / name).unlink()
    assert_same_weights(train(from_nothing(shapes, 2, epochs=2), broken.path, resume=True), whole)
