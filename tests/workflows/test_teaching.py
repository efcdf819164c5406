import json
import shutil

import numpy as np
import pytest
from helpers import assert_same_weights, tiny_config, variant, weights

from mmsrdet.datasets.source import Source, labels_of
from mmsrdet.engine.config import load_config
from mmsrdet.engine.plan import checked
from mmsrdet.engine.runner import StageRunner
from mmsrdet.engine.training import train
from mmsrdet.engine.unlabelled import with_unlabelled
from mmsrdet.errors import InputError
from mmsrdet.evaluation.boxes import Truth, overlaps
from mmsrdet.inference.found import Found
from mmsrdet.inference.pseudo_labels import sure_and_doubtful
from mmsrdet.runs.config_files import read_config
from mmsrdet.workflows.new_config import config_for_data
from mmsrdet.workflows.recipe_types import Request

_LABELLED, _UNLABELLED = 12, 36


@pytest.fixture
def few_labels(shapes, tmp_path):
    """Some of the shapes, most with no labels. The classes are in the other order than the teacher's."""
    folder = tmp_path / "data"
    (folder / "images").mkdir(parents=True)
    for split, labelled, kept in [("train", _LABELLED, _LABELLED + _UNLABELLED), ("val", 4, 4)]:
        coco = json.loads((shapes / f"{split}.json").read_text())
        for image in coco["images"][:kept]:
            shutil.copy(shapes / "images" / image["file_name"], folder / "images")
        coco["images"] = coco["images"][:labelled]
        coco["annotations"] = [box for box in coco["annotations"] if box["image_id"] <= labelled]
        for box in coco["annotations"]:
            box["category_id"] = 3 - box["category_id"]
        coco["categories"] = [dict(id=1, name="disc"), dict(id=2, name="square")]
        (folder / f"{split}.json").write_text(json.dumps(coco))
    return folder


def written(data, out, recipe="sr-fast", **paths):
    size = "n" if recipe == "sr-fast" else None
    lines = config_for_data(data, Request(recipe, size).with_paths(**paths), out)
    return read_config(out), "\n".join(lines)


def test_the_taught_student_is_the_recipes_own_and_its_teacher_sees_its_own_scale(detecting_run, few_labels, tmp_path):
    pipeline = [dict(type="Resize", scale=(112, 96), keep_ratio=True), dict(type="PackDetInputs")]
    teacher = variant(detecting_run, tmp_path / "teacher", {"test_dataloader.dataset.pipeline": pipeline})
    alone, _ = written(few_labels, tmp_path / "alone.py")
    taught, lines = written(few_labels, tmp_path / "taught.py", teacher=teacher)
    assert taught.model.student == alone.model and {**taught.to_dict(), "model": 0} == {**alone.to_dict(), "model": 0}
    assert taught.model.teacher == dict(run=str(teacher.path), scale=96 / 64, resample=True)
    assert "at 1.5 times its size" in lines


def test_rois_are_distilled_only_from_a_teacher_whose_scores_mean_the_same(
    detecting_run, trained, shapes, few_labels, tmp_path
):
    def losses(data, teacher):
        return written(data, tmp_path / f"{data.name}_{teacher.path.name}.py", teacher=teacher)[0].model.losses

    on_maps = [dict(type="FeatureImitationLoss", mask="whole", balance=0.3)]
    assert losses(shapes, detecting_run) == [dict(type="RoIDistillationLoss")]
    assert losses(few_labels, detecting_run) == on_maps  # the classes are in the other order
    stock = trained("stock_on_shapes", "baselines/base_r18.py", {"data_root": str(shapes)})
    assert losses(shapes, stock) == on_maps


def test_wrong_pairs_are_refused_and_nothing_is_written(detecting_run, base_run, few_labels, tmp_path):
    metainfo = "train_dataloader.dataset.metainfo.decoding.bands"
    other_bands = variant(detecting_run, tmp_path / "bands", {metainfo: [3, 2, 1]})
    broken = variant(detecting_run, tmp_path / "broken", {"model.roi_head.bbox_head.fc_out_channels": 7})
    (videos := tmp_path / "videos").mkdir()
    (videos / "a.mp4").touch()
    for options, message in [
        (dict(teacher=base_run), "the teacher does not know 'disc', 'square'"),
        (dict(teacher=other_bands), "trained on --bands 3 2 1, and the student has 1 2 3"),
        (dict(teacher=broken), r"broken: cannot teach this model.*does not fit"),
        (dict(teacher=detecting_run, recipe="fpn"), "goes with --recipe sr-fast or imitation"),
        (dict(recipe="imitation"), "needs --teacher"),
        (dict(unlabelled=few_labels), "--unlabelled DIR needs --teacher"),
        (dict(teacher=detecting_run, unlabelled=tmp_path / "gone"), "gone: no such folder"),
        (dict(teacher=detecting_run, unlabelled=videos), "holds only videos"),
    ]:
        with pytest.raises(InputError, match=message):
            written(few_labels, tmp_path / "my.py", **options)
    assert not (tmp_path / "my.py").exists()


@pytest.mark.parametrize("recipe", ["sr-fast", "imitation"])
def test_unlabelled_images_lengthen_the_schedule_by_a_bounded_factor(recipe, detecting_run, few_labels, tmp_path):
    def samples(cfg):
        return cfg.train_cfg.max_epochs * cfg.train_dataloader.sampler.get("length", _LABELLED)

    taught, _ = written(few_labels, tmp_path / "taught.py", recipe, teacher=detecting_run)
    both, lines = written(few_labels, tmp_path / "both.py", recipe, teacher=detecting_run, unlabelled=few_labels)
    assert samples(both) == pytest.approx(2 * samples(taught), rel=0.01)
    side = dict(imitation=192).get(recipe, 256)
    assert both.unlabelled == dict(images=str(few_labels), megapixels=np.ceil(samples(both) * side**2 / 2e6))
    assert f"{_LABELLED} unlabelled images that are training images" in lines


def test_detections_become_objects_or_ignored_regions():
    boxes = np.array([[0, 0, 9, 9], [20, 0, 29, 9], [1, 0, 9, 9], [40, 0, 49, 9], [60, 0, 69, 9], [5, 5, 5, 9]], float)
    found = Found(boxes, np.array([0.5, 0.5, 0.4, 0.31, 0.29, 0.9]), np.array([0, 1, 0, 0, 0, 0]))
    sure, doubtful = sure_and_doubtful(found, np.array([0.5, 0.8]))
    assert (sure.boxes[:, 0].tolist(), doubtful.boxes[:, 0].tolist()) == ([0], [20, 40])


def student_config(teacher, data, **unlabelled):
    cfg = tiny_config("baselines/base_r18.py", {"data_root": str(data), "train_cfg.max_epochs": 2})
    losses = [dict(type="FeatureImitationLoss")]
    cfg.model = dict(type="ImitationDetector", student=cfg.model, teacher=dict(run=str(teacher.path)), losses=losses)
    cfg.train_dataloader.update(sampler=dict(type="FixedLengthSampler", length=6), batch_sampler=None)
    cfg.unlabelled = dict(images=str(data / "images"), **unlabelled)
    return cfg


def test_a_run_trains_on_the_teachers_labels_and_resumes_on_the_same(detecting_run, shapes, few_labels, tmp_path):
    cfg = student_config(detecting_run, few_labels)
    run = train(cfg, tmp_path / "run")
    assert "unlabelled" not in run.config() and not any(
        key.startswith(("student", "adapters")) for key in weights(run.weights)
    )

    pseudo = labels_of(Source(ann_file=str(run.path / "train/unlabelled.json"), images=str(few_labels / "images")))
    truth = {record.path.rpartition("/")[2]: record for record in labels_of(Source(str(shapes), split="train")).records}
    names = [record.path.rpartition("/")[2] for record in pseudo.records]
    assert len(names) > 30 and set(names) <= {f"train_{_LABELLED + 1 + n}.png" for n in range(_UNLABELLED)}
    found, real = Truth.of(pseudo), Truth.of(pseudo.with_records(truth[name] for name in names))
    found = found[~found.ignore]
    hits = (overlaps(found.boxes, real.boxes) > 0.5) & (found.image[:, None] == real.image)
    hits &= found.label[:, None] == real.label
    assert hits.any(1).mean() > 0.85 and hits.any(0).mean() > 0.85

    stage = with_unlabelled(checked(cfg).stages["train"], run.path / "train")
    dataset = StageRunner.build_dataloader(stage.train_dataloader).dataset
    paths = [dataset.get_data_info(index)["img_path"].rpartition("/")[2] for index in range(len(dataset))]
    assert paths == [f"train_{n + 1}.png" for n in range(_LABELLED)] * 2 + names  # once would be under a third

    stopped = shutil.copytree(run.path, tmp_path / "stopped")
    for name in ("metrics.json", "final.pth", "train/metrics.json", "train/final.pth", "train/epoch_2.pth"):
        (stopped / name).unlink()
    shutil.copy(shapes / "images/train_99.png", few_labels / "images")  # too late to be labelled
    assert_same_weights(train(load_config(stopped / "recipe.py"), stopped, resume=True), run)


def test_faults_of_a_configs_unlabelled_images_stop_it_before_anything_is_written(detecting_run, few_labels, tmp_path):
    alone = student_config(detecting_run, few_labels)
    alone.model = alone.model.student
    (few_labels / "images/bad.png").write_text("no image")
    for cfg, message in [
        (alone, "needs a teacher"),
        (student_config(detecting_run, few_labels), r"bad\.png: the image is corrupt"),
        (student_config(detecting_run, few_labels, megapixel=3), "unexpected keyword argument 'megapixel'"),
        (student_config(detecting_run, few_labels, score_thr=2), "score_thr is 2"),
    ]:
        with pytest.raises(InputError, match=message):
            train(cfg, tmp_path / "run")
    assert not (tmp_path / "run").exists()
