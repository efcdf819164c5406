# A teacher for light.py: its head on three stages of a pretrained ResNet-18.
_base_ = ["light.py", "../_base_/parts/resnet18.py"]

model = dict(
    backbone=dict(_delete_=True, **_base_.pop("resnet18")),
    bbox_head=dict(in_channels=256),
)
train_cfg = dict(max_epochs=14)
optim_wrapper = dict(optimizer=dict(lr=3e-4), paramwise_cfg=None)
