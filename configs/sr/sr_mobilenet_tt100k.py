# Feature super-resolution with MobileNet v1 on TT100K.
_base_ = [
    "../_base_/models/sr_rcnn_mobilenet_c4.py",
    "../_base_/datasets/tt100k.py",
    "../_base_/schedules/sgd_12e.py",
    "../_base_/schedules/sr_stages.py",
    "../_base_/runtime.py",
]

model = dict(
    rpn_head=dict(anchor_generator=dict(scales=[1, 2, 4, 8], ratios=[1.0])),
    roi_head=dict(
        bbox_head=dict(num_classes=45),
        small_area=32**2,
        loss_content=dict(upper=32**2),
        loss_adversarial=dict(threshold=32**2),
    ),
)
