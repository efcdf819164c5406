# The same detector as stock MMDetection trains it, to time our speed-ups against.
_base_ = "../base_r18.py"

accelerate = False
precision = "float32"
optim_wrapper = dict(optimizer=dict(fused=False))
assigner = dict(type="MaxIoUAssigner")
model = dict(train_cfg=dict(rpn=dict(assigner=assigner), rcnn=dict(assigner=assigner)))
