# The default loss, which is balanced against the student's own.
_base_ = ["pyramid_alone.py", "../../_base_/parts/pyramid_teaching.py"]

model = dict(_delete_=True, student=_base_.model, **_base_.pop("teaching"))
