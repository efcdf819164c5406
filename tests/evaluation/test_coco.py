import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmsrdet.datasets.readers import open_data
from mmsrdet.evaluation.bootstrap import draw_weights, resampled_ap
from mmsrdet.evaluation.coco import SIZE_BINS
from mmsrdet.evaluation.from_files import evaluate_files
from mmsrdet.evaluation.protocols import format_metrics
from mmsrdet.evaluation.results import read_results

TWELVE = [f"coco/bbox_mAP{end}" for end in ("", "_50", "_75", "_s", "_m", "_l")]
TWELVE += [f"coco/bbox_AR_{end}" for end in ("1", "10", "100", "s", "m", "l")]


def random_case(seed):
    """With crowds, sparse ids out of order, and tied scores."""
    rng = np.random.default_rng(seed)
    ids = rng.permutation(50)[:12].tolist()
    annotations, results = [], []
    for number in range(1, 120):
        box = [*rng.integers(0, 200, 2).tolist(), *np.round(2 ** rng.uniform(3, 7.5, 2)).tolist()]
        place = dict(image_id=ids[rng.integers(11)], category_id=int(rng.choice([7, 3])))
        annotations.append(
            dict(place, id=number, bbox=box, area=0.8 * box[2] * box[3], iscrowd=int(rng.random() < 0.1))
        )
        for _ in range(rng.integers(3)):
            moved = np.array(box) + rng.normal(0, 0.08, 4) * (box[2:] * 2)
            results.append(dict(place, bbox=moved.tolist(), score=round(rng.random(), 1)))
    categories = [dict(id=7, name="b"), dict(id=3, name="a")]
    return dict(info={}, images=[dict(id=i) for i in ids], annotations=annotations, categories=categories), results


def save(folder, truth, results):
    (folder / "truth.json").write_text(json.dumps(truth))
    (folder / "results.json").write_text(json.dumps(results))
    return str(folder / "truth.json"), str(folder / "results.json")


def by_pycocotools(truth, results):
    reference = COCO(truth)
    scorer = COCOeval(reference, reference.loadRes(results), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return scorer.stats


@pytest.mark.parametrize("seed", range(4))
def test_equal_to_pycocotools(seed, tmp_path):
    files = save(tmp_path, *random_case(seed))
    metrics = evaluate_files("coco", *files)
    assert [metrics[key] for key in TWELVE] == pytest.approx(by_pycocotools(*files), abs=1e-9)
    assert (metrics["coco/bbox_mAP/a"] + metrics["coco/bbox_mAP/b"]) / 2 == pytest.approx(metrics["coco/bbox_mAP"])


@pytest.mark.parametrize("seed", range(4))
def test_a_bootstrap_draw_equals_pycocotools_on_the_repeated_images(tmp_path, seed):
    truth, results = random_case(seed)
    for number, result in enumerate(results):
        result["score"] += number * 1e-5
    files = save(tmp_path, truth, results)
    labels, weights = open_data(files[0]).read(), draw_weights(12, 3)[::-1]
    ours = resampled_ap(labels, read_results(files[1], labels), weights, SIZE_BINS, None)

    drawn = list(enumerate(np.repeat([image["id"] for image in truth["images"]], weights[0])))
    boxes, found = (
        [dict(x, image_id=new) for new, old in drawn for x in xs if x["image_id"] == old]
        for xs in (truth["annotations"], results)
    )
    truth.update(images=[dict(id=new) for new, _ in drawn], annotations=[dict(b, id=n) for n, b in enumerate(boxes, 1)])
    expected = by_pycocotools(*save(tmp_path, truth, found))
    assert weights.max() > 1
    assert [ours[size][0] for size in ("", "_s", "_m", "_l")] == pytest.approx(expected[[0, 3, 4, 5]], abs=1e-9)


@pytest.mark.parametrize("cap", [None, 2])
@pytest.mark.parametrize("seed", range(4))
def test_a_draw_of_each_image_once_is_the_score_itself_with_ties_and_caps(tmp_path, seed, cap):
    files = save(tmp_path, *random_case(seed))
    labels, metrics = open_data(files[0]).read(), evaluate_files("coco", *files, max_detections=cap)
    ours = resampled_ap(labels, read_results(files[1], labels), np.ones((2, 12)), SIZE_BINS, cap)
    assert {size: draws[1] for size, draws in ours.items()} == pytest.approx(
        {size: metrics[f"coco/bbox_mAP{size}"] for size in ("", "_s", "_m", "_l")}, abs=1e-9
    )


def perfect(count):
    boxes = [dict(id=n, image_id=0, category_id=0, bbox=[n % 20 * 12, n // 20 * 12, 10, 10]) for n in range(count)]
    truth = dict(images=[dict(id=0)], categories=[dict(id=0, name="a")], annotations=boxes)
    return truth, [dict(box, score=1.0) for box in boxes]


def test_the_cap_is_lifted_unless_it_is_set_and_is_stated(tmp_path):
    files = save(tmp_path, *perfect(300))
    lifted, official = evaluate_files("coco", *files), evaluate_files("coco", *files, max_detections=100)
    assert (lifted["coco/bbox_mAP"], lifted["coco/max_detections"]) == (pytest.approx(1), 300)
    assert (official["coco/bbox_mAP"], official["coco/max_detections"]) == (pytest.approx(34 / 101), 100)


def test_ids_from_zero_and_empty_bins(tmp_path):
    metrics = evaluate_files("coco", *save(tmp_path, *perfect(4)), bins=dict(tiny=(2, 8), s=(8, 16)))
    assert (metrics["coco/bbox_mAP"], metrics["coco/bbox_mAP_s"]) == pytest.approx((1, 1))
    assert metrics["coco/bbox_mAP_tiny"] is None
    assert "n/a" in format_metrics(metrics) and "-1" not in format_metrics(metrics)


def test_no_detections_score_zero(tmp_path):
    assert evaluate_files("coco", *save(tmp_path, perfect(4)[0], []))["coco/bbox_mAP"] == 0
