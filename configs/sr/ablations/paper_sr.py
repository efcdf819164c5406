# The paper's generator, RoIPool, losses and stages, behind a first stage whose proposals reach small objects.
_base_ = [
    "../../_base_/models/sr_fast_rcnn_wide.py",
    "../../_base_/datasets/mosaics.py",
    "../../_base_/schedules/muon.py",
    "../../_base_/schedules/sr_stages.py",
    "../../_base_/runtime.py",
]

head = _base_.model.roi_head
head.bbox_roi_extractor.roi_layer = dict(type="RoIPool", output_size=7)
model = dict(
    cache_mb=0,  # no mosaic is seen twice
    target_neck=dict(type="SRTargetNeck", form="stem"),
    roi_head=dict(
        _delete_=True,
        type="SRRoIHead",
        small_area=32**2,
        bbox_roi_extractor=head.bbox_roi_extractor,
        bbox_head=head.bbox_head,
        generator=dict(type="SRGenerator", hidden=64, blocks=3),
        discriminator=dict(type="SRDiscriminator", hidden=64),
        loss_content=dict(type="SRContentLoss", lower=16**2, upper=32**2, loss_weight=5.0),
        loss_adversarial=dict(type="SRAdversarialLoss", threshold=32**2, loss_weight=1.0),
    ),
)
del head

# No flips, as the digits of the generated scenes cannot be mirrored.
_base_.train_dataloader.dataset.pipeline.pop(2)
train_dataloader = dict(batch_size=12, sampler=dict(length=1800))
train_cfg = dict(max_epochs=8)
optim_wrapper = dict(optimizer=dict(lr=3e-3), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.2))))
