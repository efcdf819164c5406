"""Options that version 0.2 accepted and did not read. They are now honoured or refused."""

from .config_files import of_type, walk


def _as_plain_nms(cfg: dict) -> None:
    if nms := cfg.get("nms"):
        kept = {name: nms[name] for name in ("iou_threshold", "class_agnostic", "split_thr") if name in nms}
        cfg["nms"] = dict(type="nms", **kept)


def drop_unread_options(model: dict) -> None:
    """Change the model config of a finished 0.2 run to say what that version did, so that its results stay the same."""
    for head in of_type(model, "QualityBBoxHead"):
        weight = (head.get("loss_cls") or {}).get("loss_weight", 1.0)
        head["loss_cls"] = dict(type="CrossEntropyLoss", loss_weight=weight)
        head.update(reg_class_agnostic=True, reg_decoded_bbox=True)
    for assigner in of_type(model, "RegionAwareAssigner"):
        for name in ("ignore_iof_thr", "ignore_wrt_candidates"):
            assigner.pop(name, None)
    for _, detector in list(walk(model)):
        settings = detector.get("test_cfg") or {}
        if detector.get("type") == "SRFasterRCNN" and detector["roi_head"].get("generator"):
            # Its weights suit the stride at which it pooled, whether or not that was the layer's.
            detector["check_sub_stride"] = False
            detector["roi_head"].setdefault("sub_stride", 2)
        if of_type(detector.get("rpn_head"), "SparseRPNHead"):
            _as_plain_nms(settings["rpn"])
        if of_type(detector.get("roi_head"), "VotingRoIHead"):
            _as_plain_nms(settings["rcnn"])
        if of_type(detector.get("bbox_head"), "ShuffleDetHead"):
            _as_plain_nms(settings)
            detector.pop("train_cfg", None)
