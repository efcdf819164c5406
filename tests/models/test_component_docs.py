"""The reference lists every component, and the examples of extending.md work."""

import inspect
import re

import cv2
import numpy as np
import pytest
import torch
from helpers import MIXED_BOXES, ROOT, batch, model_of, parts, reached, tiny_config, untrained_run
from mmdet import registry
from mmengine import Config
from mmengine import registry as mmengine_registry

from mmsrdet.datasets import readers
from mmsrdet.export.onnx_graph import session_of
from mmsrdet.inference import Predictor
from mmsrdet.inference.tracing import trace

# What the model that holds a part passes to it, and what every mmdet module takes.
NOT_FOR_USERS = {"channels", "sub_channels", "sub_stride", "roi_size", "init_cfg", "train_cfg", "test_cfg"}
STOCK_OPTIONS = {"rpn_head", "roi_head", "bbox_head", "shared_head", "bbox_roi_extractor"}


def our_components():
    found = {}
    for one in [*vars(registry).values(), *vars(mmengine_registry).values()]:
        if isinstance(one, mmengine_registry.Registry):
            if any(place.startswith("mmsrdet") for place in one._locations):
                one.import_from_location()
            found |= {name: kind for name, kind in one.module_dict.items() if kind.__module__.startswith("mmsrdet.")}
    return found


def test_the_reference_has_a_row_for_each_component_with_its_options():
    rows = re.findall(r"^\| (`.*?`) \|(.*)$", (ROOT / "docs/components.md").read_text(), re.MULTILINE)
    described = {name: text for names, text in rows for name in re.findall(r"`(\w+)`", names)}
    components = our_components()
    assert set(described) == set(components)
    for name, kind in components.items():
        if kind.__module__.startswith("mmsrdet.models"):
            stated = inspect.signature(kind).parameters.values()
            options = {one.name for one in stated if one.kind in (one.KEYWORD_ONLY, one.POSITIONAL_OR_KEYWORD)}
            missing = options - NOT_FOR_USERS - STOCK_OPTIONS - set(re.findall(r"`(\w+)`", described[name]))
            assert not missing, name


@pytest.fixture(scope="module")
def examples():
    known_readers, known_models = readers.PER_IMAGE_READERS.copy(), registry.MODELS.module_dict.copy()
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL):
        exec(code, {"__name__": "my_parts"})
    yield
    readers.PER_IMAGE_READERS[:] = known_readers
    for name in ("CosineLoss", "LinearGenerator", "UprightRoIHead"):
        assert name not in known_models and registry.MODELS.module_dict.pop(name)


def test_the_example_loss_trains_a_student(examples, base_run):
    student, teacher = tiny_config("baselines/base_r18.py").model, dict(run=str(base_run.path))
    losses = [dict(type="CosineLoss", loss_weight=2.0)]
    model = model_of(
        Config(dict(model=dict(type="ImitationDetector", student=student, teacher=teacher, losses=losses)))
    )
    assert parts(reached(model, model.loss(*batch(MIXED_BOXES))["loss_cosine"])) == {"student", "adapters"}
    assert model.losses[0].level_loss(0, torch.ones(1, 2, 3, 3), -torch.ones(1, 2, 3, 3)).item() == pytest.approx(2)


def test_the_example_generator_and_head_train_and_export(examples, tmp_path):
    cfg = tiny_config("sr/sr_r18.py", {"model.roi_head.type": "UprightRoIHead"})
    cfg.merge_from_dict({"model.roi_head.generator": dict(_delete_=True, type="LinearGenerator")})
    model = model_of(cfg)
    assert reached(model, model.loss(*batch(MIXED_BOXES))["loss_content"]) == {"roi_head.generator.detail.weight"}
    session = session_of(trace(Predictor(untrained_run(cfg, tmp_path).path, device="cpu", runtime="torch").model))
    image = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    x1, y1, x2, y2 = session.run(["boxes"], {"image_bgr": image})[0].T
    assert len(x1) > 5 and (y2 - y1 > x2 - x1).all()


def test_the_example_reader_reads_its_format(examples, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((40, 60, 3), np.uint8))
    (tmp_path / "a.circles").write_text("cell;20;15;5\ncell;3\n")
    labels = readers.open_data(tmp_path).read()
    assert [(box.name, box.corners) for box in labels.records[0].boxes] == [("cell", (15, 10, 25, 20))]
    assert len(labels.errors) == 1 and "a.circles:2" in labels.errors[0]
