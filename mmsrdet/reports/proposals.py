"""What a two-stage detector proposes on its labelled images."""

import numpy as np

from ..evaluation.boxes import Detections
from ..evaluation.diagnosis import FATES, fates_of
from ..inference import Predictor
from ..inference.run_data import detect_all
from .outcome import RunOutcome


def proposals_of(outcome: RunOutcome) -> Detections | None:
    """On just the images where they matter: those with a missed object that no detection explains.

    None if there are none, and for a detector that has no RPN of the usual kind or that SAHI drove.
    """
    unexplained = fates_of(outcome.matching, outcome.shown) == FATES.index("never proposed")
    images, cfg = np.unique(outcome.truth.image[unexplained]), outcome.run.config()
    if not len(images) or "rpn_head" not in cfg.model or (cfg.get("val_cfg") or {}).get("sahi"):
        return None
    labels = outcome.labels.with_records(outcome.records[image] for image in images)

    from ..inference.torch_model import TorchModel  # which loads torch

    model = TorchModel.of_run(outcome.run)
    if model.graph is None:
        return None
    model.graph.stop_at_proposals = True
    proposals = detect_all(Predictor(model), labels)
    proposals.image = images[proposals.image]
    return proposals
