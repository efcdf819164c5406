# A 128-channel FPN on all four stages of ResNet-18.
_base_ = "faster_rcnn_r18_c4.py"

model = dict(
    backbone=dict(num_stages=4, strides=(1, 2, 2, 2), dilations=(1, 1, 1, 1), out_indices=(0, 1, 2, 3)),
    neck=dict(type="FPN", in_channels=[64, 128, 256, 512], out_channels=128, num_outs=5),
    rpn_head=dict(in_channels=128, feat_channels=128, anchor_generator=dict(strides=[4, 8, 16, 32, 64], scales=[3])),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=128, featmap_strides=[4, 8, 16, 32]), bbox_head=dict(in_channels=128)
    ),
    # NMS level by level gives the same proposals sooner.
    train_cfg=dict(rpn_proposal=dict(nms=dict(split_thr=1000))),
    test_cfg=dict(rpn=dict(nms=dict(split_thr=1000))),
)
