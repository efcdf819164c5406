# Faster R-CNN with VGG11 on VOC.
_base_ = "base_vgg16_voc.py"

weights = dict(checkpoint="hf://timm/vgg11.tv_in1k")
model = dict(backbone=dict(depth=11, init_cfg=weights), roi_head=dict(shared_head=dict(init_cfg=weights)))
