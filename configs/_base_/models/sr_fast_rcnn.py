# sr-fast: a light backbone, a first stage that proposes boxes on a stride-8 map, and a small second stage whose
# generator restores detail from the stride-4 map.
model = dict(
    type="SRFasterRCNN",
    data_preprocessor=dict(
        type="DetDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_size_divisor=32,
    ),
    backbone=dict(
        type="TimmBackbone",
        name="mobilenetv4_conv_small.e2400_r224_in1k",
        out_strides=(8, 16),
        mean_gates=True,
        init_cfg=dict(type="Pretrained"),
    ),
    sub_layer="early",
    neck=dict(type="TopDownNeck", in_channels=[64, 96], out_channels=48),
    rpn_head=dict(
        type="ProposalHead",
        num_classes=80,
        in_channels=48,
        strides=[8],
        loss_bbox=dict(type="GIoULoss", loss_weight=2.0),
    ),
    roi_head=dict(
        type="VotingRoIHead",
        separate=False,
        margin=0.15,
        proposal_weight=0.5,
        small_area=96**2,
        generator=dict(type="BottleneckGenerator", hidden=32, blocks=1),
        bbox_roi_extractor=dict(
            type="SingleRoIExtractor",
            roi_layer=dict(type="RoIAlign", output_size=5, sampling_ratio=1),
            out_channels=48,
            featmap_strides=[8],
        ),
        bbox_head=dict(
            type="QualityBBoxHead",
            num_classes=80,
            in_channels=48,
            fc_out_channels=192,
            roi_feat_size=5,
            power=2.0,
            bbox_coder=dict(type="DeltaXYWHBBoxCoder", target_stds=[0.1, 0.1, 0.2, 0.2]),
            loss_cls=dict(type="CrossEntropyLoss", loss_weight=0.5),
            loss_bbox=dict(type="GIoULoss", loss_weight=2.0),
        ),
    ),
    train_cfg=dict(
        rpn=dict(assigner=dict(type="BestCellsAssigner", count=8)),
        rpn_proposal=dict(nms_pre=100, max_per_img=48, nms=dict(type="nms", iou_threshold=0.8)),
        rcnn=dict(sampler=dict(type="BatchRoISampler", num=96, pos_fraction=0.75, copies=4)),
    ),
    test_cfg=dict(
        rpn=dict(
            score_thr=0.1,
            nms_pre=500,
            max_per_img=150,
            nms=dict(type="nms", iou_threshold=0.8, class_agnostic=True),
            min_bbox_size=0,
        ),
        rcnn=dict(score_thr=0.05, nms=dict(type="nms", iou_threshold=0.55), max_per_img=100),
    ),
)
