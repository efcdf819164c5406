# Three stages of a pretrained ResNet-18, which end at stride 16. A config takes it with _base_.pop("resnet18").
resnet18 = dict(
    type="ResNet",
    depth=18,
    num_stages=3,
    strides=(1, 2, 2),
    dilations=(1, 1, 1),
    out_indices=(2,),
    frozen_stages=1,
    norm_eval=True,
    init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet18.tv_in1k"),
)
