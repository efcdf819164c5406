# The same with ResNet-101.
_base_ = "faster_rcnn_r50_c4.py"

weights = dict(checkpoint="hf://timm/resnet101.tv_in1k")
model = dict(backbone=dict(depth=101, init_cfg=weights), roi_head=dict(shared_head=dict(depth=101, init_cfg=weights)))
