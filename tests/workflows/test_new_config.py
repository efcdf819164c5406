import json
import shutil
import sys
from pathlib import Path

import pytest
from helpers import batch, model_of, tool
from made_data import YOLO_LINE, coco_json, lay_out, make, write

from mmsrdet.datasets.source import forget_labels
from mmsrdet.datasets.splits import choose_splits
from mmsrdet.engine.config import load_config
from mmsrdet.engine.data_checks import check_data
from mmsrdet.engine.training import train
from mmsrdet.errors import InputError
from mmsrdet.evaluation.from_files import evaluate_files
from mmsrdet.runs.config_files import of_type
from mmsrdet.workflows.new_config import new_config
from mmsrdet.workflows.recipe_types import Request
from mmsrdet.workflows.recipes import RECIPES


def config_for(data, recipe, folder, options=None, **paths):
    new_config(choose_splits(data), Request(recipe).with_paths(**paths), folder / "my.py")
    return load_config(folder / "my.py", options)


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_recipe_is_short_fits_the_data_and_gives_a_loss(recipe, scenes, base_run, tmp_path):
    cfg = config_for(scenes, recipe, tmp_path, teacher=base_run.path if recipe == "imitation" else None)
    check_data(cfg, ("train", "val", "test"))
    model = model_of(cfg)
    assert model.parse_losses(model.loss(*batch([[10, 10, 30, 30]], [])))[0].isfinite()
    assert len((tmp_path / "my.py").read_text().splitlines()) < 80


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode file names")
def test_from_labels_with_latin_1_file_names_to_a_scored_model(tmp_path):
    files = {f"caf\udce9{n}.{end}": x for n in range(3) for end, x in [("png", None), ("txt", YOLO_LINE)]}
    data = lay_out(tmp_path / "donn\udce9es", files | {"classes.txt": "moth"})
    run = train(config_for(data, "light", tmp_path, {"train_cfg.max_epochs": 1}), tmp_path / "run")
    (image,) = json.loads(run.truth.read_text())["images"]
    assert run.config().classes == ("moth",) and (data / f"{image['id']}.png").is_file()
    assert evaluate_files("coco", data, run.results) == run.metrics()


def test_a_class_name_stays_text_through_training(tmp_path):
    data, _ = make("coco", tmp_path)
    name = 'it\'s "x"\nimport os\\ {{fileDirname}} 猫'
    write(data, data.read_text().replace('"cat"', json.dumps(name)))
    run = train(config_for(data, "light", tmp_path, {"train_cfg.max_epochs": 1}), tmp_path / "run")
    assert run.config().classes == (name, "dog")


def test_the_config_shows_its_flips_and_mim_test_gets_the_test_split(tmp_path):
    files = {f"{s}/{n}.{end}": x for s in "abc" for n in range(2) for end, x in [("png", None), ("txt", YOLO_LINE)]}
    lay_out(tmp_path, files | {"a/2.png": None})
    for number, (names, flips) in enumerate([("moth", True), ("'turn_left {{a}}', turn_right", False)]):
        data = write(tmp_path / "data.yaml", f"names: [{names}]\ntest: a\nvalidation: b\ntrain: c")
        forget_labels()
        said = "\n".join(new_config(choose_splits(data), Request("base"), out := tmp_path / f"{number}.py"))
        assert ("type='RandomFlip'" in out.read_text(), "# Flips are on" in out.read_text()) == (flips, flips)
        cfg = load_config(out)
        assert bool(of_type(cfg.train_dataloader, "RandomFlip")) == flips
    assert [cfg[f"{s}_dataloader"].dataset.split for s in ("train", "val", "test")] == ["train", "validation", "test"]
    assert "Format      yolo" in said and "Test        3 images, 2 objects ('test' in data.yaml)" in said
    assert "1 images with no label file, kept as background" in said


def test_training_refuses_validation_that_became_the_training_data(tmp_path):
    files = {"train.json": coco_json("a.png"), "val.json": coco_json("b.png"), "a.png": None, "b.png": None}
    cfg = config_for(lay_out(tmp_path / "data", files), "light", tmp_path)
    shutil.copy(tmp_path / "data/a.png", tmp_path / "data/b.png")
    with pytest.raises(InputError, match=r"val\.json: all 1 images .* a copy of .*a\.png"):
        train(cfg, tmp_path / "run")


def test_validation_with_no_objects_is_refused(tmp_path):
    files = {"train.json": coco_json("a.png"), "val.json": coco_json("b.png", annotations=[])}
    with pytest.raises(InputError, match=r"val\.json: the validation images have no objects"):
        config_for(lay_out(tmp_path, files | {"a.png": None, "b.png": None}), "light", tmp_path)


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
