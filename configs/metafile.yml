Collections:
- Name: Baselines
  README: README.md
- Name: Feature super-resolution
  README: docs/super-resolution.md
  Paper:
    Title: 'Better to Follow, Follow to Be Better: Towards Precise Supervision of Feature Super-Resolution for Small Object Detection'
- Name: Feature imitation
  README: docs/imitation.md
  Paper:
    Title: Distilling Object Detectors with Fine-grained Feature Imitation
- Name: Demo
  README: README.md
Models:
- Name: base_r18_stock
  In Collection: Baselines
  Config: configs/baselines/ablations/base_r18_stock.py
- Name: base_mobilenet_coco
  In Collection: Baselines
  Config: configs/baselines/base_mobilenet_coco.py
- Name: base_mobilenet_tt100k
  In Collection: Baselines
  Config: configs/baselines/base_mobilenet_tt100k.py
- Name: base_mobilenet_voc
  In Collection: Baselines
  Config: configs/baselines/base_mobilenet_voc.py
- Name: base_r101_coco
  In Collection: Baselines
  Config: configs/baselines/base_r101_coco.py
- Name: base_r101_tt100k
  In Collection: Baselines
  Config: configs/baselines/base_r101_tt100k.py
- Name: base_r101_voc
  In Collection: Baselines
  Config: configs/baselines/base_r101_voc.py
- Name: base_r101h_coco
  In Collection: Baselines
  Config: configs/baselines/base_r101h_coco.py
- Name: base_r101h_voc
  In Collection: Baselines
  Config: configs/baselines/base_r101h_voc.py
- Name: base_r18
  In Collection: Baselines
  Config: configs/baselines/base_r18.py
- Name: base_r18_2x
  In Collection: Baselines
  Config: configs/baselines/base_r18_2x.py
- Name: base_r18_new_layers
  In Collection: Baselines
  Config: configs/baselines/base_r18_new_layers.py
- Name: base_r50_coco
  In Collection: Baselines
  Config: configs/baselines/base_r50_coco.py
- Name: base_r50_tt100k
  In Collection: Baselines
  Config: configs/baselines/base_r50_tt100k.py
- Name: base_r50_voc
  In Collection: Baselines
  Config: configs/baselines/base_r50_voc.py
- Name: base_vgg11_voc
  In Collection: Baselines
  Config: configs/baselines/base_vgg11_voc.py
- Name: base_vgg16_voc
  In Collection: Baselines
  Config: configs/baselines/base_vgg16_voc.py
- Name: fpn_lean_r18
  In Collection: Baselines
  Config: configs/baselines/fpn_lean_r18.py
- Name: fpn_r18
  In Collection: Baselines
  Config: configs/baselines/fpn_r18.py
- Name: fpn_r18_mosaics
  In Collection: Baselines
  Config: configs/baselines/fpn_r18_mosaics.py
- Name: fpn_r18_sahi
  In Collection: Baselines
  Config: configs/baselines/fpn_r18_sahi.py
- Name: fpn_r50_coco
  In Collection: Baselines
  Config: configs/baselines/fpn_r50_coco.py
- Name: fpn_r50h_coco
  In Collection: Baselines
  Config: configs/baselines/fpn_r50h_coco.py
- Name: shuffledet_025x_kitti
  In Collection: Baselines
  Config: configs/baselines/shuffledet_025x_kitti.py
- Name: shuffledet_05x_kitti
  In Collection: Baselines
  Config: configs/baselines/shuffledet_05x_kitti.py
- Name: shuffledet_1x_kitti
  In Collection: Baselines
  Config: configs/baselines/shuffledet_1x_kitti.py
- Name: base_mobilenet_tt100k_roi_align
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/base_mobilenet_tt100k_roi_align.py
- Name: base_mobilenet_voc_roi_align
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/base_mobilenet_voc_roi_align.py
- Name: base_r101_tt100k_roi_align
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/base_r101_tt100k_roi_align.py
- Name: base_r101_voc_roi_align
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/base_r101_voc_roi_align.py
- Name: base_r50_tt100k_roi_align
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/base_r50_tt100k_roi_align.py
- Name: base_r50_voc_roi_align
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/base_r50_voc_roi_align.py
- Name: paper_control
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/paper_control.py
- Name: paper_naive_target
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/paper_naive_target.py
- Name: paper_no_adversarial
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/paper_no_adversarial.py
- Name: paper_no_supervision
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/paper_no_supervision.py
- Name: paper_sr
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/paper_sr.py
- Name: sr_fast_iou_assigner
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_fast_iou_assigner.py
- Name: sr_fast_no_generator
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_fast_no_generator.py
- Name: sr_fast_no_voting
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_fast_no_voting.py
- Name: sr_fast_plain_box_head
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_fast_plain_box_head.py
- Name: sr_fast_plain_rpn_loss
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_fast_plain_rpn_loss.py
- Name: sr_fast_n_larger_input
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_fast_n_larger_input.py
- Name: sr_fast_n_no_generator
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_fast_n_no_generator.py
- Name: sr_fast_s_no_generator
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_fast_s_no_generator.py
- Name: sr_fast_target
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_fast_target.py
- Name: sr_fast_zoom
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_fast_zoom.py
- Name: sr_mobilenet_voc_roi_align
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_mobilenet_voc_roi_align.py
- Name: sr_r101_voc_roi_align
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_r101_voc_roi_align.py
- Name: sr_r18_control
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_r18_control.py
- Name: sr_r18_exact_target
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_r18_exact_target.py
- Name: sr_r18_naive_target
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_r18_naive_target.py
- Name: sr_r18_no_adversarial
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_r18_no_adversarial.py
- Name: sr_r18_no_generator
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_r18_no_generator.py
- Name: sr_r18_no_supervision
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_r18_no_supervision.py
- Name: sr_r50_tt100k_perceptual_gan
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_r50_tt100k_perceptual_gan.py
- Name: sr_r50_tt100k_sub_conv2
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_r50_tt100k_sub_conv2.py
- Name: sr_r50_tt100k_sub_conv3
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_r50_tt100k_sub_conv3.py
- Name: sr_r50_tt100k_unified
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_r50_tt100k_unified.py
- Name: sr_r50_voc_roi_align
  In Collection: Feature super-resolution
  Config: configs/sr/ablations/sr_r50_voc_roi_align.py
- Name: sr_fast_n
  In Collection: Feature super-resolution
  Config: configs/sr/sr_fast_n.py
- Name: sr_fast_s
  In Collection: Feature super-resolution
  Config: configs/sr/sr_fast_s.py
- Name: sr_fast_m
  In Collection: Feature super-resolution
  Config: configs/sr/sr_fast_m.py
- Name: sr_fast_m_aitod
  In Collection: Feature super-resolution
  Config: configs/sr/sr_fast_m_aitod.py
- Name: sr_fast_m_dota
  In Collection: Feature super-resolution
  Config: configs/sr/sr_fast_m_dota.py
- Name: sr_fast_m_visdrone
  In Collection: Feature super-resolution
  Config: configs/sr/sr_fast_m_visdrone.py
- Name: sr_fast_r18
  In Collection: Feature super-resolution
  Config: configs/sr/sr_fast_r18.py
- Name: sr_fast_r50
  In Collection: Feature super-resolution
  Config: configs/sr/sr_fast_r50.py
- Name: sr_fast_r50_coco
  In Collection: Feature super-resolution
  Config: configs/sr/sr_fast_r50_coco.py
- Name: sr_fast_r50_tt100k
  In Collection: Feature super-resolution
  Config: configs/sr/sr_fast_r50_tt100k.py
- Name: sr_fpn_r18
  In Collection: Feature super-resolution
  Config: configs/sr/sr_fpn_r18.py
- Name: sr_mobilenet_coco
  In Collection: Feature super-resolution
  Config: configs/sr/sr_mobilenet_coco.py
- Name: sr_mobilenet_tt100k
  In Collection: Feature super-resolution
  Config: configs/sr/sr_mobilenet_tt100k.py
- Name: sr_mobilenet_voc
  In Collection: Feature super-resolution
  Config: configs/sr/sr_mobilenet_voc.py
- Name: sr_r101_coco
  In Collection: Feature super-resolution
  Config: configs/sr/sr_r101_coco.py
- Name: sr_r101_tt100k
  In Collection: Feature super-resolution
  Config: configs/sr/sr_r101_tt100k.py
- Name: sr_r101_voc
  In Collection: Feature super-resolution
  Config: configs/sr/sr_r101_voc.py
- Name: sr_r18
  In Collection: Feature super-resolution
  Config: configs/sr/sr_r18.py
- Name: sr_r50_coco
  In Collection: Feature super-resolution
  Config: configs/sr/sr_r50_coco.py
- Name: sr_r50_tt100k
  In Collection: Feature super-resolution
  Config: configs/sr/sr_r50_tt100k.py
- Name: sr_r50_voc
  In Collection: Feature super-resolution
  Config: configs/sr/sr_r50_voc.py
- Name: light_both_masks
  In Collection: Feature imitation
  Config: configs/imitation/ablations/light_both_masks.py
- Name: light_box_mask
  In Collection: Feature imitation
  Config: configs/imitation/ablations/light_box_mask.py
- Name: light_cwd
  In Collection: Feature imitation
  Config: configs/imitation/ablations/light_cwd.py
- Name: light_fine_grained
  In Collection: Feature imitation
  Config: configs/imitation/ablations/light_fine_grained.py
- Name: light_mgd
  In Collection: Feature imitation
  Config: configs/imitation/ablations/light_mgd.py
- Name: light_pkd
  In Collection: Feature imitation
  Config: configs/imitation/ablations/light_pkd.py
- Name: light_with_logits
  In Collection: Feature imitation
  Config: configs/imitation/ablations/light_with_logits.py
- Name: pyramid_all_levels
  In Collection: Feature imitation
  Config: configs/imitation/ablations/pyramid_all_levels.py
- Name: pyramid_alone
  In Collection: Feature imitation
  Config: configs/imitation/ablations/pyramid_alone.py
- Name: pyramid_per_level
  In Collection: Feature imitation
  Config: configs/imitation/ablations/pyramid_per_level.py
- Name: pyramid_teacher
  In Collection: Feature imitation
  Config: configs/imitation/ablations/pyramid_teacher.py
- Name: shuffledet_025x_kitti_supplement_anchors
  In Collection: Feature imitation
  Config: configs/imitation/ablations/shuffledet_025x_kitti_supplement_anchors.py
- Name: shuffledet_kitti_box_mask
  In Collection: Feature imitation
  Config: configs/imitation/ablations/shuffledet_kitti_box_mask.py
- Name: shuffledet_kitti_logits
  In Collection: Feature imitation
  Config: configs/imitation/ablations/shuffledet_kitti_logits.py
- Name: shuffledet_kitti_psi_0
  In Collection: Feature imitation
  Config: configs/imitation/ablations/shuffledet_kitti_psi_0.py
- Name: shuffledet_kitti_psi_01
  In Collection: Feature imitation
  Config: configs/imitation/ablations/shuffledet_kitti_psi_01.py
- Name: shuffledet_kitti_psi_09
  In Collection: Feature imitation
  Config: configs/imitation/ablations/shuffledet_kitti_psi_09.py
- Name: shuffledet_kitti_whole_map
  In Collection: Feature imitation
  Config: configs/imitation/ablations/shuffledet_kitti_whole_map.py
- Name: fpn_r50_to_r50h_coco
  In Collection: Feature imitation
  Config: configs/imitation/fpn_r50_to_r50h_coco.py
- Name: light
  In Collection: Feature imitation
  Config: configs/imitation/light.py
- Name: light_imitation
  In Collection: Feature imitation
  Config: configs/imitation/light_imitation.py
- Name: light_teacher_r18
  In Collection: Feature imitation
  Config: configs/imitation/light_teacher_r18.py
- Name: r101_to_r101h_coco
  In Collection: Feature imitation
  Config: configs/imitation/r101_to_r101h_coco.py
- Name: r101_to_r101h_voc
  In Collection: Feature imitation
  Config: configs/imitation/r101_to_r101h_voc.py
- Name: r101_to_r50_voc
  In Collection: Feature imitation
  Config: configs/imitation/r101_to_r50_voc.py
- Name: shuffledet_1x_to_025x_kitti
  In Collection: Feature imitation
  Config: configs/imitation/shuffledet_1x_to_025x_kitti.py
- Name: shuffledet_1x_to_05x_kitti
  In Collection: Feature imitation
  Config: configs/imitation/shuffledet_1x_to_05x_kitti.py
- Name: sr_fast_imitation
  In Collection: Feature imitation
  Config: configs/imitation/sr_fast_imitation.py
- Name: sr_fast_m_taught
  In Collection: Feature imitation
  Config: configs/imitation/sr_fast_m_taught.py
- Name: sr_fast_n_taught
  In Collection: Feature imitation
  Config: configs/imitation/sr_fast_n_taught.py
- Name: sr_fast_s_taught
  In Collection: Feature imitation
  Config: configs/imitation/sr_fast_s_taught.py
- Name: fast_box_mask
  In Collection: Feature imitation
  Config: configs/imitation/ablations/fast_box_mask.py
- Name: fast_cwd
  In Collection: Feature imitation
  Config: configs/imitation/ablations/fast_cwd.py
- Name: fast_fine_grained
  In Collection: Feature imitation
  Config: configs/imitation/ablations/fast_fine_grained.py
- Name: fast_mgd
  In Collection: Feature imitation
  Config: configs/imitation/ablations/fast_mgd.py
- Name: fast_pkd
  In Collection: Feature imitation
  Config: configs/imitation/ablations/fast_pkd.py
- Name: fast_raw_loss
  In Collection: Feature imitation
  Config: configs/imitation/ablations/fast_raw_loss.py
- Name: fast_rois_and_map
  In Collection: Feature imitation
  Config: configs/imitation/ablations/fast_rois_and_map.py
- Name: fast_taught
  In Collection: Feature imitation
  Config: configs/imitation/ablations/fast_taught.py
- Name: fast_teacher
  In Collection: Feature imitation
  Config: configs/imitation/ablations/fast_teacher.py
- Name: fast_whole_map
  In Collection: Feature imitation
  Config: configs/imitation/ablations/fast_whole_map.py
- Name: pyramid_balanced
  In Collection: Feature imitation
  Config: configs/imitation/ablations/pyramid_balanced.py
- Name: pyramid_retina_alone
  In Collection: Feature imitation
  Config: configs/imitation/ablations/pyramid_retina_alone.py
- Name: pyramid_retina_balanced
  In Collection: Feature imitation
  Config: configs/imitation/ablations/pyramid_retina_balanced.py
- Name: pyramid_rtmdet_alone
  In Collection: Feature imitation
  Config: configs/imitation/ablations/pyramid_rtmdet_alone.py
- Name: pyramid_rtmdet_balanced
  In Collection: Feature imitation
  Config: configs/imitation/ablations/pyramid_rtmdet_balanced.py
- Name: pyramid_rtmdet_narrow_alone
  In Collection: Feature imitation
  Config: configs/imitation/ablations/pyramid_rtmdet_narrow_alone.py
- Name: pyramid_rtmdet_narrow_balanced
  In Collection: Feature imitation
  Config: configs/imitation/ablations/pyramid_rtmdet_narrow_balanced.py
- Name: quarter_alone
  In Collection: Feature imitation
  Config: configs/imitation/ablations/quarter_alone.py
- Name: quarter_taught
  In Collection: Feature imitation
  Config: configs/imitation/ablations/quarter_taught.py
- Name: quarter_teacher
  In Collection: Feature imitation
  Config: configs/imitation/ablations/quarter_teacher.py
- Name: quarter_unlabelled
  In Collection: Feature imitation
  Config: configs/imitation/ablations/quarter_unlabelled.py
- Name: vgg16_to_vgg11_voc
  In Collection: Feature imitation
  Config: configs/imitation/vgg16_to_vgg11_voc.py
- Name: demo_control
  In Collection: Demo
  Config: configs/demo/ablations/demo_control.py
- Name: demo_exact_target
  In Collection: Demo
  Config: configs/demo/ablations/demo_exact_target.py
- Name: demo_naive_target
  In Collection: Demo
  Config: configs/demo/ablations/demo_naive_target.py
- Name: demo_no_generator
  In Collection: Demo
  Config: configs/demo/ablations/demo_no_generator.py
- Name: demo_no_supervision
  In Collection: Demo
  Config: configs/demo/ablations/demo_no_supervision.py
- Name: demo_sr
  In Collection: Demo
  Config: configs/demo/demo_sr.py
