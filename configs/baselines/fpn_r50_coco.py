# MMDetection's Faster R-CNN with ResNet-50 and FPN on COCO.
_base_ = [
    "mmdet::_base_/models/faster-rcnn_r50_fpn.py",
    "../_base_/datasets/coco.py",
    "../_base_/schedules/sgd_12e.py",
    "../_base_/runtime.py",
]

assigner = dict(type="RegionAwareAssigner")
model = dict(
    backbone=dict(init_cfg=dict(checkpoint="hf://timm/resnet50.tv_in1k")),
    train_cfg=dict(rpn=dict(assigner=assigner), rcnn=dict(assigner=assigner)),
)
