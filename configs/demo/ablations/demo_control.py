# The whole base detector, trained for as many more steps as the SR stages take.
_base_ = "demo_no_generator.py"

model = dict(roi_head=dict(separate=False))
whole = dict(model=dict(trainable=["backbone", "rpn", "large_predictor"]))
stages = dict(sr=whole, finetune=whole)
