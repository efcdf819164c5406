# With anchors assigned by IoU, as in the baselines.
_base_ = "../sr_fast_r18.py"

assigner = dict(type="RegionAwareAssigner", pos_iou_thr=0.6, neg_iou_thr=0.3, min_pos_iou=0.02)
model = dict(train_cfg=dict(rpn=dict(assigner=assigner)))
