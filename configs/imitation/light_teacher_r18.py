# A teacher for light.py: its head on three stages of a pretrained ResNet-18.
_base_ = "light.py"

model = dict(
    backbone=dict(
        _delete_=True,
        type="ResNet",
        depth=18,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(2,),
        frozen_stages=1,
        norm_eval=True,
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet18.tv_in1k"),
    ),
    bbox_head=dict(in_channels=256),
)
train_cfg = dict(max_epochs=14)
optim_wrapper = dict(optimizer=dict(lr=3e-4), paramwise_cfg=None)
