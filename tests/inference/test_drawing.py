import numpy as np
import pytest

from mmsrdet.inference import drawing, lettering
from mmsrdet.inference.drawing import draw_boxes, legible_names

GREY = np.full((200, 300, 3), 90, np.uint8)


def test_names_that_the_font_lacks_are_numbered_and_in_latin_letters():
    names = ["飞蛾", "甲虫", "café", "Бабочка", "two\nlines", "x" * 40, "x" * 41, " "]
    long = "x" * 25 + "..."
    assert legible_names(names) == [
        "1 FeiE",
        "2 JiaChong",
        "café",
        "Бабочка",
        "two lines",
        f"6 {long}",
        f"7 {long}",
        "8",
    ]


def test_an_installed_font_is_used_where_it_has_the_letters(monkeypatch):
    other = lettering._usual_font().replace("DejaVuSans", "STIXGeneral")
    monkeypatch.setattr(lettering, "_installed_fonts", lambda: [other])
    assert legible_names(["\U0001d4d0"]) == ["1 A"] and legible_names(["\U0001d4d0"], any_font=True) == ["\U0001d4d0"]


def test_classes_in_a_script_that_no_font_has_look_different_in_one_colour():
    pictures = [draw_boxes(GREY, [[40, 50, 60, 70]], [label], ["𒀀𒀁", "𒀂𒀃"], colours=[(0, 255, 0)]) for label in (0, 1)]
    assert (pictures[0] != pictures[1]).any(2).sum() > 10


@pytest.mark.parametrize("seed", range(3))
def test_in_a_crowd_no_label_covers_an_object_or_a_label_and_a_key_names_the_classes(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    corners = np.mgrid[10:280:34, 60:180:34].reshape(2, -1).T + rng.integers(0, 4, (32, 2))
    boxes, labels, made = np.hstack([corners, corners + 12]), rng.integers(0, 2, 32), {}

    def plain_plate(text, size, colour):
        """Each text in a grey of its own, so that the picture shows how much of it is left."""
        shape = lettering.plate(text, size, colour).shape
        return made.setdefault(text, np.full(shape, len(made) + 1, np.uint8))

    monkeypatch.setattr(drawing, "plate", plain_plate)
    picture = draw_boxes(GREY, boxes, labels, ["pedestrian", "bicycle"])
    assert all((picture[y1:y2, x1:x2] == 90).all() for x1, y1, x2, y2 in boxes)
    shown = {text: (picture == plate[0, 0]).all(2).sum() / plate[..., 0].size for text, plate in made.items()}
    assert (shown["1: pedestrian"], shown["2: bicycle"]) == (1, 1)
    assert [shown["1"], shown["2"]] == np.bincount(labels).tolist()


def test_a_shrunk_picture_has_its_boxes_in_place():
    picture = draw_boxes(GREY, [[100, 80, 200, 160]], [0], ["a"], colours=[(0, 0, 255)], max_side=150)
    assert picture.shape == (100, 150, 3) and (picture[80, 50:100] == (0, 0, 255)).all() and (GREY == 90).all()
