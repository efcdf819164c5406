# With the baselines' box head, box loss, RoI sampler and RoIs.
_base_ = "../sr_fast_r18.py"

bbox_head = _base_.model.roi_head.bbox_head
del bbox_head["power"]
bbox_head.update(
    type="Shared2FCBBoxHead", loss_cls=dict(loss_weight=1.0), loss_bbox=dict(type="L1Loss", loss_weight=2.0)
)
sampler = dict(_delete_=True, type="RandomSampler", num=64, pos_fraction=0.5, add_gt_as_proposals=True)
model = dict(roi_head=dict(margin=0.0), train_cfg=dict(rcnn=dict(sampler=sampler)))
