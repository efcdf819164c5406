# The same with ResNet-101.
_base_ = ["sr_rcnn_r50_c4.py", "../parts/resnet101.py"]

model = _base_.pop("resnet101")
