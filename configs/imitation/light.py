# The 0.25× ShuffleDet alone, from scratch, with anchors for small objects.
_base_ = [
    "../_base_/models/shuffledet.py",
    "../_base_/datasets/folder.py",
    "../_base_/schedules/adamw_cosine.py",
    "../_base_/runtime.py",
]

model = dict(
    backbone=dict(width=0.25),
    bbox_head=dict(
        in_channels=192,
        dropout=0.0,
        anchor_generator=dict(base_sizes=[[(14, 16), (18, 32), (34, 20), (32, 60), (64, 36), (96, 96)]]),
    ),
    test_cfg=dict(nms_pre=300, max_per_img=100),
)
train_cfg = dict(max_epochs=10)
optim_wrapper = dict(optimizer=dict(lr=3e-3), clip_grad=dict(max_norm=10))
