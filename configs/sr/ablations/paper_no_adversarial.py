# The content loss without the discriminator.
_base_ = "paper_sr.py"

model = dict(roi_head=dict(discriminator=None, loss_adversarial=None))
