# RetinaNet's head on the quarter-width backbone and pyramid, from scratch.
_base_ = "pyramid_alone.py"

model = dict(
    _delete_=True,
    type="RetinaNet",
    data_preprocessor=_base_.model.data_preprocessor,
    backbone=_base_.model.backbone,
    neck=dict(_base_.model.neck, start_level=1, num_outs=3),
    bbox_head=dict(
        type="RetinaHead",
        num_classes=80,
        in_channels=32,
        feat_channels=32,
        stacked_convs=2,
        anchor_generator=dict(
            type="AnchorGenerator", strides=[8, 16, 32], ratios=[1.0], octave_base_scale=1.5, scales_per_octave=3
        ),
    ),
    train_cfg=dict(
        assigner=dict(type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.4, min_pos_iou=0),
        allowed_border=-1,
        pos_weight=-1,
    ),
    test_cfg=dict(nms_pre=200, score_thr=0.05, nms=dict(type="nms", iou_threshold=0.5), max_per_img=100),
)
