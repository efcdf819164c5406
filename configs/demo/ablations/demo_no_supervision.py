# The generator learns from the detection losses alone.
_base_ = "../demo_sr.py"

model = dict(target_neck=None, roi_head=dict(discriminator=None, loss_content=None, loss_adversarial=None))
