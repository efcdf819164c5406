# Faster R-CNN with ResNet-50 on VOC.
_base_ = [
    "../_base_/models/faster_rcnn_r50_c4.py",
    "../_base_/datasets/voc.py",
    "../_base_/schedules/sgd_12e.py",
    "../_base_/runtime.py",
]

model = dict(roi_head=dict(bbox_head=dict(num_classes=20)))
