# The whole base detector, trained for as many more steps as the SR stages take.
_base_ = "paper_no_supervision.py"

model = dict(roi_head=dict(generator=None, separate=False))
whole = dict(model=dict(trainable=["backbone", "rpn", "large_predictor"]))
stages = dict(sr=whole, finetune=whole)
