# Adds feature super-resolution to a Faster R-CNN on a ResNet, with or without an FPN. List it after that detector's
# config in _base_. If the detector is trained already, name it: stages.base.reuse=CHECKPOINT.
#
# sr_stages.py says what each stage trains, and for how long. Here the detector's own config is the base stage as it
# stands, so the later stages bring the SR parts and an optimiser with them.
_base_ = "sr_stages.py"


def with_sr_parts(stage, lr):
    return dict(
        model=dict(
            type="SRFasterRCNN",
            sub_layer="relu",  # conv1
            trainable=stage.model.trainable,
            target_neck=dict(type="SRTargetNeck", form="stem"),
            roi_head=dict(
                type="SRRoIHead",
                small_area=32**2,
                generator=dict(type="BottleneckGenerator"),
                discriminator=dict(type="SRDiscriminator", hidden=64),
                loss_content=dict(type="SRContentLoss", lower=16**2, upper=32**2),
                loss_adversarial=dict(type="SRAdversarialLoss", threshold=32**2),
            ),
        ),
        train_cfg=dict(
            _delete_=True, type="EpochBasedTrainLoop", max_epochs=stage.train_cfg.max_epochs, val_interval=10**6
        ),
        optim_wrapper=dict(
            _delete_=True,
            type="OptimWrapper",
            optimizer=dict(type="AdamW", lr=lr, weight_decay=0.05),
            paramwise_cfg=dict(custom_keys={"roi_head.generator": dict(lr_mult=5)}),
        ),
        param_scheduler=[dict(type="CosineAnnealingLR", eta_min_ratio=0.01, convert_to_iter_based=True)],
        find_unused_parameters=_base_.find_unused_parameters,
    )


stages = dict(
    base=dict(),
    sr=with_sr_parts(_base_.stages.sr, lr=2e-4),
    finetune=with_sr_parts(_base_.stages.finetune, lr=5e-5),
)
_base_.clear()  # so that nothing else of it reaches the detector's config
del with_sr_parts
