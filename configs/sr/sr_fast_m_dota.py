# sr-fast on DOTA's upright boxes: train/ and val/, each with images/ and labelTxt/. It has not been trained.
_base_ = "../_base_/sr_fast_aerial.py"

data_root = "data/dota"
model = dict(test_cfg=dict(rpn=dict(nms_pre=6000, max_per_img=2000), rcnn=dict(max_per_img=1000)))
val_evaluator = dict(protocol="dota")
test_evaluator = val_evaluator
val_cfg = dict(type="TiledValLoop", tile=1024)
test_cfg = dict(type="TiledTestLoop", tile=1024)
