# Feature super-resolution on generated road scenes, as `make demo` draws them.
_base_ = "../sr/sr_r18.py"

data_root = "work_dirs/demo/scenes"
train_dataloader = dict(
    batch_size=4,
    dataset=dict(
        # No flips, as digits cannot be mirrored.
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="LoadAnnotations", with_bbox=True),
            dict(type="PackDetInputs"),
        ]
    ),
)
model = dict(
    rpn_head=dict(feat_channels=128, anchor_generator=dict(ratios=[1.0])),
    # The signs are easy to place and hard to read.
    roi_head=dict(bbox_head=dict(loss_cls=dict(loss_weight=3.0))),
    train_cfg=dict(rpn_proposal=dict(max_per_img=100), rcnn=dict(sampler=dict(num=32))),
    test_cfg=dict(rpn=dict(max_per_img=50)),
)
train_cfg = dict(max_epochs=6)
optim_wrapper = dict(optimizer=dict(lr=5e-4))
stages = dict(sr=dict(train_cfg=dict(max_epochs=3)))
