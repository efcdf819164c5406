import base64
import json
import re

import cv2
import numpy as np
import pytest
from made_data import make, write

from mmsrdet.datasets.source import forget_labels
from mmsrdet.errors import InputError
from mmsrdet.workflows.report_data import Outputs, report_data


def outputs_in(folder):
    return Outputs(folder / "report.html", folder / "sizes.png", folder / "report.json")


def pictures_in(text):
    encoded = re.findall(r"data:image/jpeg;base64,([^\"]+)", text)
    return [cv2.imdecode(np.frombuffer(base64.b64decode(one), np.uint8), cv2.IMREAD_COLOR) for one in encoded]


def test_the_report_counts_what_training_would_use_and_shows_it(tmp_path, capsys):
    cats = [("cat", 8, 8, 56, 56), *(("cat", x, 70, x + 10, 80) for x in range(20, 180, 30))]
    objects = {"a": [*cats, ("dog", 100, 20, 120, 40), ("dog", 5, 5, 5, 9)], "b": []}
    data, images = make("coco", tmp_path / "data", objects)
    write(data, data.read_text().replace('"dog"', '"<i>dog"'))
    report_data(data, outputs := outputs_in(tmp_path))
    report, page = json.loads(outputs.json.read_text()), outputs.page.read_text()
    assert (report["images"], report["boxes"], report["per_class"]) == (2, 8, {"cat": 7, "<i>dog": 1})
    assert (report["rare_classes"], report["background_images"], report["validation_images"]) == (["<i>dog"], 1, None)
    assert [row["boxes"] for row in report["by_size"].values()] == [6, 1, 1, 0, 8]
    assert report["by_size"]["under 16 px"]["anchor_reach"]["sr-fast"] == 1
    assert "Rare classes, which will be learnt and scored poorly: '<i>dog' (1)" in capsys.readouterr().out
    assert "<i>" not in page

    problems, samples, classes = (pictures_in(part) for part in page.split("<h2")[1:4])
    assert (len(problems), len(samples), len(classes)) == (1, 1, 8)
    for crop in classes:  # each object is white, and fills the middle two thirds of a crop, or 10 px of its 24
        assert crop[34:70, 34:70].min() > 200 and crop[45:60, 9:13].max() < 60

    (images / "b.png").unlink()
    forget_labels()
    with pytest.raises(InputError, match=r"b\.png: the image is missing"):
        report_data(data, outputs)
    assert "b.png: the image is missing" in outputs.page.read_text()


@pytest.mark.parametrize("field", Outputs._fields)
def test_no_output_replaces_a_users_file(field, tmp_path):
    data, images = make("coco", tmp_path / "data")
    for victim in (data, images / "a.png"):
        before = victim.read_bytes()
        with pytest.raises(InputError, match="would be overwritten"):
            report_data(data, outputs_in(tmp_path)._replace(**{field: victim}))
        assert victim.read_bytes() == before


def test_the_sizes_picture_never_becomes_a_background_image(tmp_path):
    data, images = make("yolo", tmp_path)
    report_data(data, outputs := outputs_in(images))
    assert outputs.page.exists() and not outputs.picture.exists()
