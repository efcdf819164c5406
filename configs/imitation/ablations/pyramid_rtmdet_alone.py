# RTMDet at a quarter of its width, from scratch.
_base_ = "pyramid_alone.py"

layers = dict(norm_cfg=dict(type="BN"), act_cfg=dict(type="SiLU"))
model = dict(
    _delete_=True,
    type="RTMDet",
    data_preprocessor=_base_.model.data_preprocessor,
    backbone=dict(type="CSPNeXt", deepen_factor=0.167, widen_factor=0.25, **layers),
    neck=dict(type="CSPNeXtPAFPN", in_channels=[64, 128, 256], out_channels=64, num_csp_blocks=1, **layers),
    bbox_head=dict(
        type="RTMDetSepBNHead",
        num_classes=80,
        in_channels=64,
        feat_channels=64,
        stacked_convs=2,
        with_objectness=False,
        anchor_generator=dict(type="MlvlPointGenerator", offset=0, strides=[8, 16, 32]),
        bbox_coder=dict(type="DistancePointBBoxCoder"),
        loss_cls=dict(type="QualityFocalLoss", use_sigmoid=True, beta=2.0),
        loss_bbox=dict(type="GIoULoss", loss_weight=2.0),
        **layers,
    ),
    train_cfg=dict(assigner=dict(type="DynamicSoftLabelAssigner", topk=13), allowed_border=-1, pos_weight=-1),
    test_cfg=dict(nms_pre=200, score_thr=0.05, nms=dict(type="nms", iou_threshold=0.65), max_per_img=100),
)
del layers
