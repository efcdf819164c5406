# Table 7: conv3 as the sub layer.
_base_ = "../sr_r50_tt100k.py"

model = dict(sub_layer="layer2", roi_head=dict(sub_stride=8, generator=dict(sub_channels=512)))
