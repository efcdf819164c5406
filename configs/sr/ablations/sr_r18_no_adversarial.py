# The content loss without the discriminator.
_base_ = "../sr_r18.py"

model = dict(roi_head=dict(discriminator=None, loss_adversarial=None))
