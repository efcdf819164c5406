# Muon, with a short warm-up and a linear decay that follows max_epochs.
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=10, val_interval=10**6)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="ConvMuon", lr=2e-3, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.3))),
    clip_grad=dict(max_norm=10, foreach=True),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.02, by_epoch=False, end=60),
    dict(type="LinearLR", start_factor=1.0, end_factor=0.01, convert_to_iter_based=True),
]
