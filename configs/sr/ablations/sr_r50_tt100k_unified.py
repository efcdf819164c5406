# Table 8: one predictor for small and large RoIs.
_base_ = "../sr_r50_tt100k.py"

model = dict(roi_head=dict(separate=False))
