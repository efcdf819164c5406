# What turns a ResNet-50 C4 detector into a ResNet-101 one. A config takes it with _base_.pop("resnet101").
weights = dict(checkpoint="hf://timm/resnet101.tv_in1k")
resnet101 = dict(
    backbone=dict(depth=101, init_cfg=weights),
    roi_head=dict(shared_head=dict(depth=101, init_cfg=weights)),
)
