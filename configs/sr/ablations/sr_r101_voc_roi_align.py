# Table 10: RoIAlign in place of RoIPool.
_base_ = "../sr_r101_voc.py"

model = dict(roi_head=dict(bbox_roi_extractor=dict(roi_layer=dict(type="RoIAlign"))))
