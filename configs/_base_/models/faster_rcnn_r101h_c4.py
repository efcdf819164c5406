# ResNet-101 at half width. It has no ImageNet weights, so all of it trains, batch norm included.
_base_ = "faster_rcnn_r101_c4.py"

model = dict(
    backbone=dict(
        base_channels=32, frozen_stages=-1, norm_eval=False, norm_cfg=dict(requires_grad=True), init_cfg=None
    ),
    rpn_head=dict(in_channels=512),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=512),
        shared_head=dict(_delete_=True, type="NarrowRes5", base_channels=32),
        bbox_head=dict(in_channels=1024, roi_feat_size=4),
    ),
)
