# Faster R-CNN with MobileNet v1 on VOC.
_base_ = [
    "../_base_/models/faster_rcnn_mobilenet_c4.py",
    "../_base_/datasets/voc.py",
    "../_base_/schedules/sgd_12e.py",
    "../_base_/runtime.py",
]

model = dict(roi_head=dict(bbox_head=dict(num_classes=20)))
