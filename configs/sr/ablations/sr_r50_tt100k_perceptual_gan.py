# Table 6: Perceptual GAN's generator.
_base_ = "../sr_r50_tt100k.py"

model = dict(roi_head=dict(generator=dict(type="PerceptualGANGenerator", blocks=6)))
