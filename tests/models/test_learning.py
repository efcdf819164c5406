"""The methods learn, on shapes that a tiny model can master."""

import cv2
import numpy as np
import torch
from helpers import model_of, sample
from mmengine import Config
from torch import nn

from mmsrdet.engine.models import load_model
from mmsrdet.inference import Predictor
from mmsrdet.inference.run_data import score_on_validation
from mmsrdet.inference.torch_model import TorchModel


def ap50(detector, run):
    model = TorchModel(detector.eval(), run.test_pipeline(), run.classes())
    return score_on_validation(Predictor(model), run)["coco/bbox_mAP_50"]


def test_sr_fast_learns_to_find_name_and_fit_objects(detecting_run):
    metrics = detecting_run.metrics()
    assert metrics["coco/bbox_mAP_50"] > 0.95 and metrics["coco/bbox_mAP_75"] > 0.85


def test_imitation_alone_teaches_a_backbone_to_detect(detecting_run, shapes):
    """The student has its teacher's heads and stem, and sees no label. Its other layers start from nothing."""
    losses = [dict(type="FeatureImitationLoss", mask="whole", normalize=False, loss_weight=2.0)]
    student, teacher = detecting_run.config().model, dict(run=str(detecting_run.path))
    cfg = dict(type="ImitationDetector", student=student, teacher=teacher, losses=losses, cache_mb=0)
    model = model_of(Config(dict(model=cfg)))
    learnt = ("backbone.layer", "neck")
    given = {key: value for key, value in load_model(detecting_run).state_dict().items() if not key.startswith(learnt)}
    model.student.load_state_dict(given, strict=False)
    for adapter in model.adapters:  # the identity, so that the student's maps must suit the heads
        nn.init.dirac_(adapter.weight)
        nn.init.zeros_(adapter.bias)
    assert ap50(model.student, detecting_run) < 0.1

    images = torch.from_numpy(np.stack([cv2.imread(str(path)) for path in sorted(shapes.glob("images/train*"))]))
    optimiser = torch.optim.Adam(
        [one for name, one in model.student.named_parameters() if name.startswith(learnt)], 5e-3
    )
    model.train()
    for chosen in torch.randint(len(images), (100, 4)):
        data = dict(
            inputs=list(images[chosen].permute(0, 3, 1, 2)), data_samples=[sample([], (64, 64)) for _ in chosen]
        )
        optimiser.zero_grad()
        model(**model.data_preprocessor(data, True), mode="loss")["loss_imitation"].backward()
        optimiser.step()
    assert ap50(model.student, detecting_run) > 0.8
