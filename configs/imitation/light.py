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
# The network sees little context and starts from nothing, so many small crops serve it better than few images.
train_dataloader = dict(
    batch_size=4,
    batch_sampler=None,
    dataset=dict(
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="LoadAnnotations", with_bbox=True),
            dict(type="ObjectCrop", size=(192, 192)),
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackDetInputs"),
        ]
    ),
)
train_cfg = dict(max_epochs=10)
# Batch norm lets the backbone take a high rate. The wide layers that have none would jitter at it.
slower = dict(lr_mult=0.1)
optim_wrapper = dict(
    optimizer=dict(lr=6e-3),
    paramwise_cfg=dict(custom_keys=dict(bbox_head=slower, adapters=slower, losses=slower)),
    clip_grad=dict(max_norm=10),
)
