# The generator learns from the detection losses alone.
_base_ = "paper_sr.py"

model = dict(target_neck=None, roi_head=dict(discriminator=None, loss_content=None, loss_adversarial=None))
