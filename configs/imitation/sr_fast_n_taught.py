# Size n of sr-fast, taught by any finished run: --cfg-options model.teacher.run=RUN
_base_ = ["../sr/sr_fast_n.py", "../_base_/parts/fast_teaching.py"]

model = dict(_delete_=True, student=_base_.model, **_base_.pop("teaching"))
