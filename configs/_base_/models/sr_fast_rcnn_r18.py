# sr-fast: the lean FPN, with a proposal stage and a box head made for small objects.
_base_ = "faster_rcnn_r18_lean.py"

box_loss = dict(type="GIoULoss", loss_weight=2.0)
model = dict(
    type="SRFasterRCNN",
    sub_layer="relu",  # conv1
    neck=dict(add_extra_convs="on_output"),
    rpn_head=dict(
        type="SparseRPNHead",
        anchor_generator=dict(ratios=[1.0]),
        reg_decoded_bbox=True,
        loss_cls=dict(type="FocalLoss"),
        loss_bbox=box_loss,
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
        small_area=48**2,
        sub_stride=2,
        generator=dict(type="BottleneckGenerator", sub_channels=64, hidden=48, blocks=1),
        bbox_head=dict(type="QualityBBoxHead", power=2.0, loss_cls=dict(loss_weight=2.0), loss_bbox=box_loss),
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(_delete_=True, type="NearestAnchorAssigner"),
            sampler=dict(_delete_=True, type="PseudoSampler"),
        ),
        rpn_proposal=dict(nms_pre=100, max_per_img=100),
        rcnn=dict(sampler=dict(type="JitterSampler", add_gt_as_proposals=False)),
    ),
    test_cfg=dict(rpn=dict(score_thr=0.1, nms=dict(iou_threshold=0.85))),
)
