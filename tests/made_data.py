"""One small data set, written in each format."""

import json

import numpy as np
from PIL import Image

SIZE = 200, 100
# Stem → (class, x1, y1, x2, y2)
OBJECTS = {"a": [("cat", 10, 20, 50, 60), ("dog", 100, 10, 120, 90)], "b": [], "café 1": [("dog", 20, 30, 40, 50)]}
CLASSES = ["cat", "dog"]
FORMATS = ["coco", "tt100k", "voc", "kitti", "yolo"]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def _coco(root, objects):
    images = [dict(id=n, file_name=f"{stem}.png", width=SIZE[0], height=SIZE[1]) for n, stem in enumerate(objects)]
    boxes = [
        dict(image_id=n, category_id=CLASSES.index(name) * 10 + 5, bbox=[x1, y1, x2 - x1, y2 - y1])
        for n, own in enumerate(objects.values())
        for name, x1, y1, x2, y2 in own
    ]
    categories = [dict(id=n * 10 + 5, name=name) for n, name in enumerate(CLASSES)]
    data = dict(images=images, annotations=boxes, categories=categories)
    return write(root / "labels.json", json.dumps(data, indent=1, ensure_ascii=False)), "images"


def _tt100k(root, objects):
    keys = "xmin", "ymin", "xmax", "ymax"
    images = {
        stem: dict(
            path=f"train/{stem}.png", objects=[dict(category=n, bbox=dict(zip(keys, b, strict=True))) for n, *b in own]
        )
        for stem, own in objects.items()
    }
    return write(root / "annotations.json", json.dumps(dict(types=CLASSES, imgs=images), indent=1)), "train"


def _voc(root, objects):
    for stem, own in objects.items():
        lines = ['<?xml version="1.0" encoding="utf-8"?>', f"<annotation><filename>{stem}.png</filename>"]
        lines.append(f"<size><width>{SIZE[0]}</width><height>{SIZE[1]}</height></size>")
        for name, x1, y1, x2, y2 in own:
            corners = f"<xmin>{x1 + 1}</xmin><ymin>{y1 + 1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
            lines.append(f"<object><name>{name}</name><bndbox>{corners}</bndbox></object>")
        write(root / f"Annotations/{stem}.xml", "\n".join([*lines, "</annotation>"]))
    return root, "JPEGImages"


def _kitti(root, objects):
    for stem, own in objects.items():
        lines = [f"{name} 0 0 0 {x1} {y1} {x2} {y2} 0 0 0 0 0 0 0\n" for name, x1, y1, x2, y2 in own]
        write(root / f"training/label_2/{stem}.txt", "".join(lines))
    return root, "training/image_2"


def _yolo(root, objects):
    width, height = SIZE
    for stem, own in objects.items():
        lines = [
            f"{CLASSES.index(name)} {(x1 + x2) / 2 / width} {(y1 + y2) / 2 / height} "
            f"{(x2 - x1) / width} {(y2 - y1) / height}\n"
            for name, x1, y1, x2, y2 in own
        ]
        write(root / f"labels/train/{stem}.txt", "".join(lines))
    return write(root / "data.yaml", "train: images/train\nnames: [cat, dog]\n"), "images/train"


def picture(own):
    """Black, with each object white."""
    pixels = np.zeros(SIZE[::-1], np.uint8)
    for _, x1, y1, x2, y2 in own:
        pixels[max(y1, 0) : y2, max(x1, 0) : x2] = 255
    return Image.fromarray(pixels).convert("RGB")


def make(kind, root, objects=OBJECTS):
    """Returns the DATA argument and the folder of images."""
    data, images = globals()[f"_{kind}"](root, objects)
    (root / images).mkdir(parents=True)
    for stem, own in objects.items():
        picture(own).save(root / images / f"{stem}.png")
    return data, root / images
