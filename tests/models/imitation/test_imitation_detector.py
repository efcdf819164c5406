import copy
from unittest import mock

import pytest
import torch
from helpers import CONFIGS, MIXED_BOXES, batch, model_of, one_stage_config, parts, reached, tiny_config
from mmdet.registry import MODELS
from mmengine import Config, ConfigDict

from mmsrdet.engine.config import load_config
from mmsrdet.errors import InputError
from mmsrdet.models.imitation.roi_loss import box_loss
from mmsrdet.models.modes import recording
from mmsrdet.runs.checkpoints import write_checkpoint
from mmsrdet.runs.config_files import write_config

FINE = dict(type="FeatureImitationLoss")
WEIGHTED = dict(FINE, loss_weight=1.0)  # a balanced loss has no gradient without the heads'
MAP_LOSSES = [WEIGHTED, dict(type="PKDLoss"), dict(type="CWDLoss"), dict(type="MGDLoss")]
LOGITS = dict(type="LogitDistillationLoss")


def detector(kind):
    if kind in ("retina", "fcos"):
        return one_stage_config(kind).model.to_dict()
    if kind in ("light", "fast"):
        return load_config(CONFIGS / dict(light="imitation/light.py", fast="sr/sr_fast_n.py")[kind]).model.to_dict()
    return tiny_config(
        dict(base="baselines/base_r18.py", fpn="baselines/fpn_r18.py", sr="sr/sr_r18.py")[kind]
    ).model.to_dict()


@pytest.fixture
def wrap(tmp_path):
    def wrap(student, teacher, losses=(FINE,), **options):
        teacher = detector(teacher) if isinstance(teacher, str) else teacher
        write_config(tmp_path / "teacher.py", dict(model=teacher), heading="")
        state = model_of(Config(dict(model=teacher))).state_dict()
        write_checkpoint(tmp_path / "teacher.pth", dict(meta=dict(dataset_meta=dict(classes=["a"])), state_dict=state))
        source = dict(config=str(tmp_path / "teacher.py"), checkpoint=str(tmp_path / "teacher.pth"))
        cfg = dict(type="ImitationDetector", student=detector(student), teacher=source, losses=list(losses))
        return model_of(Config(dict(model=cfg | options)))

    return wrap


@pytest.mark.parametrize(
    ("student", "teacher", "strides"),
    [
        ("light", "base", [16]),
        ("light", "fpn", [16]),
        ("sr", "light", [16]),
        ("fpn", "retina", [8, 16, 32, 64]),
        ("retina", "fpn", [8, 16, 32, 64]),
        ("fcos", "retina", [8, 16, 32, 64, 128]),
    ],
)
def test_levels_pair_by_stride_and_every_loss_reaches_the_student(wrap, student, teacher, strides):
    model = wrap(student, teacher, MAP_LOSSES)
    assert [pair.stride for pair in model.pairs] == strides
    losses = model.loss(*batch(MIXED_BOXES, []))
    # The second image is empty, so the first alone has twice the share.
    assert 0 < losses["mask_coverage"] == pytest.approx(model.loss(*batch(MIXED_BOXES))["mask_coverage"].item() / 2)
    for name in ("loss_imitation", "loss_pkd", "loss_cwd", "loss_mgd"):
        names = reached(model, losses[name])
        assert parts(names) >= {"student", "adapters"} and not any("head" in name for name in names)
    with torch.autocast("cpu"):
        assert model.loss(*batch(MIXED_BOXES, []))["loss_imitation"].dtype == torch.float32


@pytest.mark.parametrize("kind", ["light", "base", "fpn", "retina", "fcos"])
def test_logit_distillation_is_zero_only_when_the_student_equals_the_teacher(wrap, kind):
    model = wrap(kind, kind, [LOGITS]).eval()
    model.student.load_state_dict(model.teacher.detector.state_dict())
    assert model.loss(*batch(MIXED_BOXES, []))["loss_logits"].item() == pytest.approx(0, abs=1e-3)
    with torch.no_grad():
        for weight in model.watched[1].parameters():
            weight += 0.1 * torch.randn_like(weight)
    loss = model.loss(*batch(MIXED_BOXES, []))["loss_logits"]
    assert loss > 0.005 and parts(reached(model, loss)) == {"student"}


def test_logit_distillation_on_anchors_is_the_binary_kl_over_the_teachers_total_score(wrap):
    model, (images, samples) = wrap("retina", "retina", [LOGITS]).eval(), batch(MIXED_BOXES)
    torch.nn.init.constant_(model.student.bbox_head.retina_cls.bias, -1)
    ours, theirs = (
        torch.cat([level.flatten() for level in one(images, samples)[0]]).double().sigmoid()
        for one in (model.student, model.teacher.detector)
    )
    divergence = theirs * (theirs / ours).log() + (1 - theirs) * ((1 - theirs) / (1 - ours)).log()
    expected = divergence.sum() / theirs.sum()
    assert model.loss(images, samples)["loss_logits"].item() == pytest.approx(expected.item(), rel=1e-4)


def test_the_teacher_never_changes_and_is_in_no_checkpoint(wrap):
    model = wrap("light", "base")
    teacher = model.teacher.detector
    before = copy.deepcopy(teacher.state_dict())
    torch.testing.assert_close(before, model_of(Config(dict(model=detector("base")))).state_dict(), atol=0, rtol=0)
    model.parse_losses(model.train().loss(*batch(MIXED_BOXES)))[0].backward()
    torch.optim.SGD(model.parameters(), lr=1, weight_decay=0.1).step()
    torch.testing.assert_close(teacher.state_dict(), before, atol=0, rtol=0)
    assert not any(module.training for module in teacher.modules())
    assert parts(model.state_dict()) == {"student", "adapters", "losses"}
    assert (
        model.deployed_state(dict(student=detector("light")), model.state_dict()).keys()
        == model.student.state_dict().keys()
    )
    assert model.double().teacher.detector.backbone.conv1.weight.dtype == torch.float64


def test_the_teacher_gets_its_own_normalisation_and_padding(wrap):
    caffe = dict(type="DetDataPreprocessor", mean=[103, 116, 123], std=[1, 1, 1], pad_size_divisor=64, pad_value=9)
    model = wrap("light", detector("base") | dict(data_preprocessor=caffe))
    raw = dict(inputs=[torch.randint(256, (3, 70, 90), dtype=torch.uint8)], data_samples=batch([], size=(70, 90))[1])
    expected = MODELS.build(caffe)(raw)["inputs"]
    seen = []
    model.teacher.detector.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model(**model.data_preprocessor(raw, True), mode="loss")
    torch.testing.assert_close(seen, [expected], atol=1e-3, rtol=0)


def test_only_the_convolutions_that_a_loss_reads_are_run(wrap):
    model, images = wrap("light", "fpn"), batch([])[0]
    teacher, whole = model.teacher.detector, model_of(Config(dict(model=detector("fpn")))).eval()
    ran = set()
    for name, module in teacher.named_modules():
        if isinstance(module, torch.nn.Conv2d):
            module.register_forward_hook(lambda *_, name=name: ran.add(name))
    model.loss(*batch(MIXED_BOXES))
    neck = {"neck.lateral_convs.2.conv", "neck.lateral_convs.3.conv", "neck.fpn_convs.2.conv"}
    assert {name for name in ran if not name.startswith("backbone")} == neck
    torch.testing.assert_close(teacher.extract_feat(images)[2], whole.extract_feat(images)[2])


def test_faults_stop_the_build_and_name_the_cause(wrap, tmp_path):
    coarse = detector("fpn")
    coarse["neck"].update(start_level=3, num_outs=1)
    with pytest.raises(InputError, match="student's strides are 16 and the teacher's are 32"):
        wrap("light", coarse)
    with pytest.raises(InputError, match="`strides` asks for 8"):
        wrap("light", "fpn", strides=[8])
    with pytest.raises(InputError, match=r"student gives a confidence.*teacher gives a softmax"):
        wrap("light", "base", [LOGITS])
    with pytest.raises(InputError, match="scores of a student's SRRoIHead"):
        wrap("sr", "base", [LOGITS])
    with pytest.raises(InputError, match="kernel_size is 2"):
        wrap("light", "base", adapter=dict(kernel_size=2))
    with pytest.raises(InputError, match=r"teacher's classes are \('a',\)"):
        wrap("base", "base", [LOGITS]).check_classes(["b"])
    wrap("base", "base").check_classes(["b"])  # features can be imitated across classes

    write_config(tmp_path / "other.py", dict(model=detector("fpn")), heading="")
    for teacher, message in [
        (dict(run=str(tmp_path / "nowhere")), "nowhere: no such run folder"),
        (dict(config=str(tmp_path / "teacher.py"), checkpoint="gone.pth"), r"gone\.pth: no such checkpoint"),
        (
            dict(config=str(tmp_path / "other.py"), checkpoint=str(tmp_path / "teacher.pth")),
            r"teacher\.pth does not fit",
        ),
        (dict(config=str(tmp_path / "teacher.py")), "both `config` and `checkpoint`"),
    ]:
        with pytest.raises(InputError, match=message):
            model_of(
                Config(
                    dict(
                        model=dict(type="ImitationDetector", student=detector("light"), teacher=teacher, losses=[FINE])
                    )
                )
            )


def test_a_teacher_at_twice_the_size_pairs_with_the_finer_level(base_run):
    def taught(losses):
        teacher = dict(run=str(base_run.path), scale=2)
        return MODELS.build(
            ConfigDict(type="ImitationDetector", student=detector("fpn"), teacher=teacher, losses=losses)
        )

    model, (images, samples) = taught([WEIGHTED]), batch(MIXED_BOXES)
    assert [(pair.student, pair.teacher, pair.stride) for pair in model.pairs] == [(1, 0, 8)]
    (seen,) = model.teacher.extract_features(images, samples, model.data_preprocessor).pyramid
    enlarged = torch.nn.functional.interpolate(images, (192, 256), mode="bilinear")
    torch.testing.assert_close(seen, model.teacher.detector.extract_feat(enlarged)[0], atol=1e-4, rtol=1e-4)
    assert "neck" in {name.split(".")[1] for name in reached(model, model.loss(images, samples)["loss_imitation"])}


def test_a_resampled_teacher_sees_the_enlarged_image_and_pairs_level_for_level(base_run):
    def taught(**teacher):
        teacher["run"] = str(base_run.path)
        return MODELS.build(
            ConfigDict(type="ImitationDetector", student=detector("fpn"), teacher=teacher, losses=[FINE])
        )

    model, (images, samples) = taught(scale=1.5, resample=True), batch(MIXED_BOXES)
    assert [(pair.student, pair.teacher, pair.stride) for pair in model.pairs] == [(2, 0, 16)]
    (seen,) = model.teacher.extract_features(images, samples, model.data_preprocessor).pyramid
    enlarged = torch.nn.functional.interpolate(images, (144, 192), mode="bilinear")
    padded = torch.nn.functional.pad(enlarged, (0, 0, 0, -144 % model.data_preprocessor.pad_size_divisor))
    torch.testing.assert_close(seen, model.teacher.detector.extract_feat(padded)[0], atol=1e-4, rtol=1e-4)
    # A map that holds each cell's centre, in the student's pixels, still does so on the student's grid.
    centres = ((torch.arange(12) + 0.5) * 16 / 1.5).expand(1, 1, 9, 12)
    expected = ((torch.arange(8) + 0.5) * 16).expand(1, 1, 6, 8)
    torch.testing.assert_close(model.teacher.on_students_grid(centres), expected)
    with pytest.raises(InputError, match="whole number, or set resample=True"):
        taught(scale=1.5)
    with pytest.raises(InputError, match="from 1/8 to 8"):
        taught(scale=0, resample=True)


def gradients_of(model, names):
    """At the output of the student's neck, from the losses with one of these in its name."""
    torch.manual_seed(0)
    outputs = []
    with model.watched[0].register_forward_hook(lambda _, __, output: outputs.append(output)):
        losses = model.loss(*batch(MIXED_BOXES, []))
    total, _ = model.parse_losses({key: value for key, value in losses.items() if any(name in key for name in names)})
    gradients = torch.autograd.grad(total, outputs[0], materialize_grads=True)
    return torch.cat([one.flatten() for one in gradients])


@pytest.mark.parametrize("kind", ["light", "retina", "sr"])
def test_a_balanced_loss_adds_its_share_of_the_heads_gradient_and_a_weighted_one_is_left_alone(wrap, kind):
    losses = [dict(FINE, balance=0.5), dict(type="PKDLoss", loss_weight=3.0)]
    balanced, plain = wrap(kind, "fpn", losses), wrap(kind, "fpn", [WEIGHTED, losses[1]])
    own, imitation, pkd = (gradients_of(plain, names) for names in (["cls", "bbox", "conf"], ["imitation"], ["pkd"]))
    weight = 0.5 * own.norm() / imitation.norm()
    torch.testing.assert_close(gradients_of(balanced, ["loss"]), own + weight * imitation + pkd, atol=1e-6, rtol=1e-3)
    assert balanced.loss(*batch(MIXED_BOXES))["imitation_weight"].item() == pytest.approx(weight.item(), rel=1e-3)
    assert balanced.state_dict().keys() == plain.state_dict().keys()


ROIS = dict(type="RoIDistillationLoss", features=1.0)


def test_the_box_loss_is_a_weighted_mean_of_one_less_the_giou():
    student = torch.tensor([[0.0, 0, 2, 2], [0, 0, 1, 1]])
    teacher = torch.tensor([[0.0, 0, 2, 4], [3, 0, 4, 1]])  # GIoUs of 1/2 and -1/2
    assert box_loss(student, teacher, torch.tensor([3.0, 1])).item() == pytest.approx((3 * 0.5 + 1.5) / 4)
    assert box_loss(student, teacher, torch.zeros(2)) == 0


@pytest.mark.parametrize("kind", ["sr", "fast"])
def test_roi_distillation_is_zero_only_when_the_student_equals_the_teacher(wrap, kind):
    model = wrap(kind, kind, [ROIS]).eval()
    model.student.load_state_dict(model.teacher.detector.state_dict())
    adapter = model.losses[0].adapter
    torch.nn.init.dirac_(adapter.weight)
    names = ["loss_roi_features", "loss_roi_scores", "loss_roi_boxes"]
    losses = model.loss(*batch(MIXED_BOXES, []))
    assert [losses[name].item() for name in names] == pytest.approx([0, 0, 0], abs=1e-3)
    with torch.no_grad():
        for weight in model.student.roi_head.parameters():
            weight += 0.2 * torch.randn_like(weight)
    losses = model.loss(*batch(MIXED_BOXES, []))
    assert all(losses[name] > 0.01 for name in names)
    from_features = reached(model, losses["loss_roi_features"])
    assert any("generator" in name for name in from_features) and not any("bbox_head" in name for name in from_features)


def test_a_teacher_on_an_enlarged_image_is_asked_about_the_same_objects(wrap):
    model = wrap("fast", "fast", [ROIS]).eval()
    model.teacher.scale, model.teacher.resample = 1.5, True
    heads = model.student.roi_head, model.teacher.detector.roi_head
    for head in heads:  # so that each box is its RoI
        torch.nn.init.zeros_(head.bbox_head.fc_reg.weight)
    with recording(heads[0].training_tap) as ours, mock.patch.object(heads[1], "route", wraps=heads[1].route) as route:
        losses = model.loss(*batch(MIXED_BOXES, MIXED_BOXES[:1]))
    torch.testing.assert_close(route.call_args.args[1], ours[0].rois * torch.tensor([1, 1.5, 1.5, 1.5, 1.5]))
    assert losses["loss_roi_boxes"].item() == pytest.approx(0, abs=1e-3)


def test_roi_distillation_names_a_detector_that_it_cannot_read(wrap):
    with pytest.raises(InputError, match="the teacher needs an SRRoIHead"):
        wrap("fast", "fpn", [ROIS])
    with pytest.raises(InputError, match="the student needs an SRRoIHead"):
        wrap("fpn", "fast", [ROIS])
    other = detector("fast")
    other["roi_head"]["bbox_head"]["num_classes"] = 2
    with pytest.raises(InputError, match="has 80 classes, but the teacher has 2"):
        wrap("fast", other, [ROIS])
