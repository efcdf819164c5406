# sr-fast on VisDrone-DET as it is distributed: VisDrone2019-DET-train/ and -val/. It has not been trained.
_base_ = "../_base_/sr_fast_aerial.py"

data_root = "data/visdrone"
model = dict(test_cfg=dict(rpn=dict(nms_pre=3000, max_per_img=1000), rcnn=dict(max_per_img=500)))
val_evaluator = dict(protocol="visdrone")
test_evaluator = val_evaluator
