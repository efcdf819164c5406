# sr-fast with ResNet-50 on COCO. Its large objects need the fourth stage, and its 80 classes more RoIs.
_base_ = [
    "../_base_/models/sr_fast_rcnn_r50.py",
    "../_base_/datasets/coco.py",
    "../_base_/schedules/adamw_new_layers.py",
    "../_base_/runtime.py",
]

model = dict(
    backbone=dict(num_stages=4, strides=(1, 2, 2, 2), dilations=(1, 1, 1, 1), out_indices=(0, 1, 2, 3)),
    neck=dict(in_channels=[256, 512, 1024, 2048]),
    rpn_head=dict(anchor_generator=dict(scales=[5])),
    roi_head=dict(small_area=96**2, bbox_roi_extractor=dict(featmap_strides=[4, 8, 16, 32])),
    train_cfg=dict(rpn_proposal=dict(nms_pre=300, max_per_img=300), rcnn=dict(sampler=dict(num=256))),
    test_cfg=dict(rpn=dict(score_thr=0.05, max_per_img=300)),
)
train_cfg = dict(max_epochs=12, val_interval=4)
optim_wrapper = dict(optimizer=dict(lr=5e-5))
