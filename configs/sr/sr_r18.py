# Noh et al.'s method at a size for CPUs, with Table 5's thresholds for TT100K.
_base_ = ["../baselines/base_r18.py", "../_base_/schedules/sr_stages.py"]

model = dict(
    type="SRFasterRCNN",
    sub_layer="relu",  # conv1
    target_neck=dict(type="SRTargetNeck", form="stem"),
    roi_head=dict(
        type="SRRoIHead",
        small_area=32**2,
        generator=dict(type="BottleneckGenerator"),
        discriminator=dict(type="SRDiscriminator", hidden=64),
        loss_content=dict(type="SRContentLoss", lower=16**2, upper=32**2, loss_weight=5.0),
        loss_adversarial=dict(type="SRAdversarialLoss", threshold=32**2, loss_weight=1.0, interval=2),
    ),
)
stages = dict(
    sr=dict(optim_wrapper=dict(paramwise_cfg=dict(custom_keys={"roi_head.generator": dict(lr_mult=5)}))),
    finetune=dict(optim_wrapper=dict(optimizer=dict(lr=5e-5))),
)
