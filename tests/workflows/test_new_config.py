import json
from pathlib import Path

import numpy as np
import pytest
from helpers import batch, model_of, tool
from made_data import FORMATS, make, write

from mmsrdet.datasets.records import Box, Labels, Record
from mmsrdet.datasets.sizing import Sizing
from mmsrdet.datasets.splits import choose_sources
from mmsrdet.engine.config import load_config
from mmsrdet.engine.data_checks import check_data
from mmsrdet.engine.training import train
from mmsrdet.workflows.new_config import new_config
from mmsrdet.workflows.recipes import RECIPES


def config_for(data, recipe, folder, options=None, **more):
    new_config(*choose_sources(data), recipe, folder / "my.py", **more)
    return load_config(folder / "my.py", options)


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_recipe_is_short_fits_the_data_and_gives_a_loss(recipe, scenes, base_run, tmp_path):
    cfg = config_for(scenes, recipe, tmp_path, teacher=base_run.path if recipe == "imitation" else None)
    check_data(cfg, ("train", "val", "test"))
    model = model_of(cfg)
    assert model.parse_losses(model.loss(*batch([[10, 10, 30, 30]], [])))[0].isfinite()
    assert len((tmp_path / "my.py").read_text().splitlines()) < 70


@pytest.mark.parametrize("kind", FORMATS)
def test_from_labels_to_a_trained_model(kind, tmp_path):
    cfg = config_for(make(kind, tmp_path / "data")[0], "light", tmp_path, {"train_cfg.max_epochs": 1})
    run = train(cfg, tmp_path / "run")
    assert run.config().classes == ("cat", "dog")
    assert len(json.loads(run.truth.read_text())["images"]) == 1


def test_a_class_name_stays_text_through_training(tmp_path):
    data, _ = make("coco", tmp_path)
    name = 'it\'s "x"\nimport os\\ {{fileDirname}} 猫'
    write(data, data.read_text().replace('"cat"', json.dumps(name)))
    run = train(config_for(data, "light", tmp_path, {"train_cfg.max_epochs": 1}), tmp_path / "run")
    assert run.config().classes == (name, "dog")


def sizing_of(side, sizes, per_image=1):
    boxes = [[Box("a", (5, 5, 5 + size, 5 + 2 * size))] * per_image for size in np.array(sizes) / 2**0.5]
    return Sizing.of(Labels("", {"a": 1}, [Record(n, "", side, side, boxes=own) for n, own in enumerate(boxes)]))


def test_images_shrink_only_as_far_as_the_objects_allow():
    assert [(s.scale, s.crop) for s in (sizing_of(500, [99]), sizing_of(4000, [400]))] == [(1, None), (0.2, None)]
    assert [(s.scale, s.crop) for s in (sizing_of(4000, [64]), sizing_of(2048, [10]))] == [(0.5, 640), (1, 640)]


def test_only_very_large_inputs_are_validated_in_tiles():
    assert [sizing_of(*data).tile for data in [(2048, [10]), (4000, [64]), (4000, [10]), (8000, [64])]] == [
        None,
        None,
        1024,
        2048,
    ]


def test_anchors_thresholds_and_limits_follow_the_objects():
    sizing = sizing_of(700, np.geomspace(40, 160, 50), per_image=300)
    assert (sizing.ratios, sizing.small_side) == ([2], 80)
    assert sizing.best_overlaps(16, sizing.anchor_sizes()).min() > 0.45
    assert all(h == pytest.approx(2 * w, abs=1) for w, h in sizing.anchor_shapes())
    limits = RECIPES["base"].model(sizing, 1)["test_cfg"]
    assert 300 < limits["rcnn"]["max_per_img"] < limits["rpn"]["max_per_img"]


def test_the_command_keeps_an_existing_file_and_lists_faults(tmp_path):
    data, images = make("coco", tmp_path)
    out = write(tmp_path / "my.py", "mine")
    assert "already exists" in tool("new_config", data, "--recipe", "sr", "--out", out).stderr
    assert out.read_text() == "mine"
    for path in images.iterdir():
        path.unlink()
    done = tool("new_config", data, "--recipe", "sr", "--out", tmp_path / "new.py")
    assert done.returncode == 1 and done.stderr.count("is missing") == 3 and "Traceback" not in done.stderr
    assert not Path(tmp_path / "new.py").exists()
