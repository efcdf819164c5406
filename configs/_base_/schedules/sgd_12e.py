# SGD with momentum 0.9, as in both papers, for one GPU with two images a step. The rate and the length are
# MMDetection's usual ones, scaled to that batch.
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=12, val_interval=10**6)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="SGD", lr=0.0025, momentum=0.9, weight_decay=1e-4),
    clip_grad=dict(max_norm=35),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.001, by_epoch=False, end=500),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.01, convert_to_iter_based=True),
]
auto_scale_lr = dict(enable=True, base_batch_size=2)
