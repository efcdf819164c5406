# sr-fast: the lean FPN, with a proposal stage and a box head made for small objects.
_base_ = "faster_rcnn_r18_lean.py"

model = dict(
    type="SRFasterRCNN",
    sub_layer="relu",  # conv1
    neck=dict(add_extra_convs="on_output"),
    rpn_head=dict(
        type="SparseRPNHead",
        anchor_generator=dict(ratios=[1.0]),
        reg_decoded_bbox=True,
        loss_cls=dict(type="FocalLoss"),
        loss_bbox=dict(type="GIoULoss", loss_weight=2.0),
        init_cfg=dict(
            type="Normal",
            layer="Conv2d",
            std=0.01,
            override=dict(type="Normal", name="rpn_cls", std=0.01, bias_prob=0.01),
        ),
    ),
    roi_head=dict(
        type="VotingRoIHead",
        separate=False,
        margin=0.15,
        proposal_weight=0.33,
        small_area=48**2,
        generator=dict(type="BottleneckGenerator", hidden=48, blocks=1),
        bbox_head=dict(
            type="QualityBBoxHead",
            power=2.0,
            loss_cls=dict(loss_weight=2.0),
            loss_bbox=dict(type="GIoULoss", loss_weight=6.0),
        ),
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(_delete_=True, type="NearestAnchorAssigner"),
            sampler=dict(_delete_=True, type="PseudoSampler"),
        ),
        rpn_proposal=dict(nms_pre=100, max_per_img=100),
        rcnn=dict(sampler=dict(type="JitterSampler", num=96, pos_fraction=0.67, copies=16, add_gt_as_proposals=False)),
    ),
    test_cfg=dict(rpn=dict(score_thr=0.1, nms=dict(iou_threshold=0.85))),
)
