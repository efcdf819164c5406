"""What a two-stage detector proposes on its validation images."""

from ..datasets.records import Labels
from ..evaluation.boxes import Detections
from ..inference import Predictor
from ..inference.run_data import detect_all
from ..inference.torch_model import TorchModel
from ..runs.folder import RunFolder


def proposals_of(run: RunFolder, truth: Labels) -> Detections | None:
    """For `truth`'s images. None for a detector that has no RPN of the usual kind, or that SAHI drove."""
    cfg = run.config()
    if "rpn_head" not in cfg.model or (cfg.get("val_cfg") or {}).get("sahi"):
        return None
    model = TorchModel.of_run(run)
    if model.graph is None:
        return None
    model.graph.stop_at_proposals = True
    return detect_all(Predictor(model), run.scored_labels(truth))
