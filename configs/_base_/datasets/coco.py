# COCO 2017 as it is distributed: annotations/, train2017/ and val2017/. Scoring keeps the official cap.
_base_ = "benchmark.py"

data_root = "data/coco"
val_evaluator = dict(protocol="coco", max_detections=100)
test_evaluator = val_evaluator
