# With the stock box head, box loss and sampler.
_base_ = "../sr_fast_r18.py"

bbox_head = _base_.model.roi_head.bbox_head
del bbox_head["power"]
bbox_head.update(type="Shared2FCBBoxHead", loss_cls=dict(loss_weight=1.0), loss_bbox=dict(type="L1Loss"))
model = dict(train_cfg=dict(rcnn=dict(sampler=dict(type="RandomSampler", add_gt_as_proposals=True))))
