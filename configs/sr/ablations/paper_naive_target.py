# The target is the plain backbone's feature of the full-size image.
_base_ = "paper_sr.py"

model = dict(target_neck=dict(form="naive"))
