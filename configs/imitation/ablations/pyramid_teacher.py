# A pyramid teacher for generated scenes: mim run mmsrdet make_scenes data/scenes
_base_ = "../../baselines/fpn_r18.py"

data_root = "data/scenes"
model = dict(
    rpn_head=dict(anchor_generator=dict(ratios=[1.0])),
    train_cfg=dict(rpn_proposal=dict(nms_pre=200, max_per_img=100), rcnn=dict(sampler=dict(num=32))),
    test_cfg=dict(rpn=dict(nms_pre=200, max_per_img=50)),
)
train_dataloader = dict(batch_size=4)
train_cfg = dict(max_epochs=4)
optim_wrapper = dict(optimizer=dict(lr=5e-4), paramwise_cfg=None)
