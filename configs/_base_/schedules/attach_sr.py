# Adds feature super-resolution to a Faster R-CNN on a ResNet, with or without an FPN. List it after that detector's
# config in _base_. If the detector is trained already, name it: stages.base.reuse=CHECKPOINT.


def stage(trainable, epochs, lr):
    return dict(
        model=dict(
            type="SRFasterRCNN",
            sub_layer="relu",  # conv1
            trainable=trainable,
            target_neck=dict(type="SRTargetNeck", form="maxpool"),
            roi_head=dict(
                type="SRRoIHead",
                small_area=32**2,
                sub_stride=2,
                generator=dict(type="BottleneckGenerator", sub_channels=64),
                discriminator=dict(type="SRDiscriminator", hidden=64),
                loss_content=dict(type="SRContentLoss", lower=16**2, upper=32**2),
                loss_adversarial=dict(type="SRAdversarialLoss", threshold=32**2),
            ),
        ),
        train_cfg=dict(_delete_=True, type="EpochBasedTrainLoop", max_epochs=epochs, val_interval=1000),
        optim_wrapper=dict(
            _delete_=True,
            type="OptimWrapper",
            optimizer=dict(type="AdamW", lr=lr, weight_decay=0.05),
            paramwise_cfg=dict(custom_keys={"roi_head.generator": dict(lr_mult=5)}),
        ),
        param_scheduler=[dict(type="CosineAnnealingLR", eta_min_ratio=0.01, convert_to_iter_based=True)],
        find_unused_parameters=True,  # the discriminator rests on every other step
    )


stages = dict(
    base=dict(),
    sr=stage(["generator", "discriminator", "small_predictor"], 4, 2e-4),
    finetune=stage(["small_predictor", "large_predictor"], 1, 5e-5),
)
del stage
