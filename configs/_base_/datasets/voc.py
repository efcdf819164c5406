# PASCAL VOC 2007 as it is distributed: trainval for training and test for scoring.
_base_ = "benchmark.py"

data_root = "data/VOCdevkit/VOC2007"
train_dataloader = dict(dataset=dict(split="trainval"))
val_dataloader = dict(dataset=dict(split="test"))
test_dataloader = val_dataloader
val_evaluator = dict(protocol="voc")
test_evaluator = val_evaluator
