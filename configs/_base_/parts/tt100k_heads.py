# Small square anchors and 45 classes, for a stride-16 detector on TT100K. A config takes them with
# _base_.pop("tt100k_heads").
tt100k_heads = dict(
    rpn_head=dict(anchor_generator=dict(scales=[1, 2, 4, 8], ratios=[1.0])),
    roi_head=dict(bbox_head=dict(num_classes=45)),
)
