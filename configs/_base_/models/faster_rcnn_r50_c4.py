# The papers' Faster R-CNN: ResNet-50 up to conv4, RoIPool, and res5 on each RoI. Neither paper gives its anchors, so
# these are our choice.
_base_ = "faster_rcnn_r18_c4.py"

model = dict(
    backbone=dict(
        depth=50,
        norm_cfg=dict(type="BN", requires_grad=False),
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet50.tv_in1k"),
    ),
    rpn_head=dict(
        in_channels=1024, feat_channels=512, anchor_generator=dict(scales=[2, 4, 8, 16, 32], ratios=[0.5, 1.0, 2.0])
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(roi_layer=dict(type="RoIPool"), out_channels=1024),
        shared_head=dict(
            type="ResLayer",
            depth=50,
            stage=3,
            stride=1,
            norm_cfg=dict(type="BN", requires_grad=False),
            init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet50.tv_in1k"),
        ),
        bbox_head=dict(
            _delete_=True,
            type="BBoxHead",
            with_avg_pool=True,
            roi_feat_size=7,
            in_channels=2048,
            num_classes=80,
            bbox_coder=dict(type="DeltaXYWHBBoxCoder", target_stds=[0.1, 0.1, 0.2, 0.2]),
            loss_cls=dict(type="CrossEntropyLoss"),
            loss_bbox=dict(type="SmoothL1Loss", loss_weight=2.0),
        ),
    ),
    train_cfg=dict(
        rpn=dict(assigner=dict(pos_iou_thr=0.7)),
        rpn_proposal=dict(nms_pre=12000, max_per_img=2000),
        rcnn=dict(sampler=dict(num=256, pos_fraction=0.25)),
    ),
    test_cfg=dict(rpn=dict(nms_pre=6000, max_per_img=300)),
)
