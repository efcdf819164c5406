# Table 9: RoIAlign in place of RoIPool.
_base_ = "../../baselines/base_r50_tt100k.py"

model = dict(roi_head=dict(bbox_roi_extractor=dict(roi_layer=dict(type="RoIAlign"))))
