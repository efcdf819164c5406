"""One small data set, written in each format."""

import json
import zlib

import cv2
import numpy as np
from PIL import Image

SIZE = 200, 100
# Stem → (class, x1, y1, x2, y2)
OBJECTS = {"a": [("cat", 10, 20, 50, 60), ("dog", 100, 10, 120, 90)], "b": [], "café 1": [("dog", 20, 30, 40, 50)]}
CLASSES = ["cat", "dog"]
FORMATS = ["coco", "tt100k", "voc", "kitti", "yolo", "dota"]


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


def _dota(root, objects):
    for stem, own in objects.items():
        lines = [f"{x1} {y1} {x2} {y1} {x2} {y2} {x1} {y2} {name} 0\n" for name, x1, y1, x2, y2 in own]
        write(root / f"labelTxt/{stem}.txt", "".join(["imagesource:GoogleEarth\ngsd:0.1\n", *lines]))
    return root, "images"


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


# The rest lays out data sets file by file. Each image has one moth, at BOX.
BOX = 40, 30, 56, 42
YOLO_LINE = "0 0.3 0.3 0.1 0.1\n"


def photo(seed, size=(160, 120)):
    """(H, W, 3) blotches and grain, unlike those of any other seed."""
    rng = np.random.default_rng(zlib.crc32(ascii(seed).encode()))
    blotches = cv2.resize(rng.uniform(40, 200, (size[1] // 8, size[0] // 8, 3)), size, interpolation=cv2.INTER_CUBIC)
    return (blotches + rng.normal(0, 4, blotches.shape)).clip(0, 255).astype(np.uint8)


def voc_xml(inside="", name="moth"):
    corners = "<xmin>41</xmin><ymin>31</ymin><xmax>56</xmax><ymax>42</ymax>"
    return f"<annotation><object><name>{name}</name><bndbox>{corners}</bndbox>{inside}</object></annotation>"


def coco_json(*names, bbox=(40, 30, 16, 12), **more):
    images = [dict(id=number, file_name=name, width=160, height=120) for number, name in enumerate(names)]
    boxes = [dict(image_id=number, category_id=1, bbox=bbox) for number in range(len(names))]
    return json.dumps(dict(images=images, annotations=boxes, categories=[dict(id=1, name="moth")]) | more)


def lay_out(root, files):
    """`files` maps a path to its text, to its pixels, or to None for a photo of its own."""
    for name, content in files.items():
        if isinstance(content, str):
            write(root / name, content)
        else:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(photo(name) if content is None else content).save(root / name)
    return root
