# The same with MobileNet v1: conv0 to conv11, then conv12 and conv13 on each RoI.
_base_ = "faster_rcnn_r50_c4.py"

weights = dict(type="Pretrained", checkpoint="hf://timm/mobilenetv1_100.ra4_e3600_r224_in1k")
model = dict(
    data_preprocessor=dict(mean=[127.5] * 3, std=[127.5] * 3),
    backbone=dict(_delete_=True, type="MobileNetV1", frozen_layers=2, init_cfg=weights),
    rpn_head=dict(in_channels=512),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=512),
        shared_head=dict(_delete_=True, type="MobileNetV1Head", init_cfg=weights),
        bbox_head=dict(in_channels=1024, roi_feat_size=4),
    ),
)
