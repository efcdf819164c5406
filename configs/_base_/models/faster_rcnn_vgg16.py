# The same with VGG16: conv1 to conv5, then fc6 and fc7 on each RoI.
_base_ = "faster_rcnn_r50_c4.py"

weights = dict(type="Pretrained", checkpoint="hf://timm/vgg16.tv_in1k")
model = dict(
    backbone=dict(_delete_=True, type="VGGBackbone", depth=16, init_cfg=weights),
    rpn_head=dict(in_channels=512),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=512),
        shared_head=dict(_delete_=True, type="VGGHead", init_cfg=weights),
        bbox_head=dict(in_channels=4096, roi_feat_size=1),
    ),
)
