# Table 7: conv2 as the sub layer.
_base_ = "../sr_r50_tt100k.py"

model = dict(sub_layer="layer1")
