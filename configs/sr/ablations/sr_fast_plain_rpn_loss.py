# With the baselines' RPN losses: cross-entropy on 256 sampled anchors, and L1.
_base_ = "../sr_fast_r18.py"

losses = dict(loss_cls=dict(type="CrossEntropyLoss"), loss_bbox=dict(type="L1Loss", loss_weight=1.0))
sampler = dict(type="RandomSampler", num=256, pos_fraction=0.5, add_gt_as_proposals=False)
model = dict(rpn_head=dict(reg_decoded_bbox=False, **losses), train_cfg=dict(rpn=dict(sampler=sampler)))
