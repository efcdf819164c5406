# Faster R-CNN with VGG16 on VOC.
_base_ = [
    "../_base_/models/faster_rcnn_vgg16.py",
    "../_base_/datasets/voc.py",
    "../_base_/schedules/sgd_12e.py",
    "../_base_/runtime.py",
]

model = dict(roi_head=dict(bbox_head=dict(num_classes=20)))
