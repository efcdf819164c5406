import math
import shutil
from pathlib import Path
from unittest import mock

import mmcv
import pytest
import torch
import torchvision
from helpers import python
from mmcv import _ext, ops
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss
from simulated_gpu import simulated_gpu

from mmsrdet.optimize.roi_align import GatherRoIAlign


def random_rois(count, seed):
    """From empty to larger than the image, and partly outside it."""
    torch.manual_seed(seed)
    start = torch.rand(count, 2) * 140 - 30
    size = torch.rand(count, 2) ** 3 * 250
    size[0] = 0
    return torch.cat([torch.randint(2, (count, 1)), start, start + size], dim=1)


def value_and_gradient(layer, features, rois):
    features = features.clone().requires_grad_()
    pooled = layer(features, rois)
    weights = torch.linspace(-1, 1, pooled.numel()).view(pooled.shape)
    return pooled, torch.autograd.grad((pooled * weights).sum(), features)[0]


def test_nms_keeps_the_best_of_each_cluster():
    boxes = torch.tensor([[0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 30, 30], [5, 0, 15, 10.0]])
    assert ops.nms(boxes, torch.tensor([0.8, 0.9, 0.5, 0.7]), 0.5)[1].tolist() == [1, 3, 2]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("layer", [ops.RoIAlign((3, 4), 0.25), GatherRoIAlign((3, 4), 0.25)], ids=["mmcv", "gather"])
def test_roi_align_equals_torchvision(layer, seed):
    rois, features = random_rois(40, seed), torch.randn(2, 5, 20, 27)
    expected = value_and_gradient(torchvision.ops.RoIAlign((3, 4), 0.25, 0, aligned=True), features, rois)
    torch.testing.assert_close(value_and_gradient(layer, features, rois), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("ratio", [1, 3])
def test_gather_roi_align_with_a_fixed_number_of_samples_equals_torchvision(ratio):
    rois, features = random_rois(40, ratio), torch.randn(2, 5, 20, 27)
    rois[0, 3:] = rois[0, 1:3]
    expected = value_and_gradient(torchvision.ops.RoIAlign((3, 4), 0.25, ratio, aligned=True), features, rois)
    ours = value_and_gradient(GatherRoIAlign((3, 4), 0.25, ratio), features, rois)
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)


def test_gather_roi_align_takes_no_rois():
    assert GatherRoIAlign((7, 7), 1.0)(torch.randn(1, 3, 8, 8), torch.zeros(0, 5)).shape == (0, 3, 7, 7)


def test_roi_align_trains_in_bfloat16():
    rois = torch.tensor([[0, 0, 0, 8, 8.0]])
    pooled, gradient = value_and_gradient(ops.RoIAlign(2), torch.ones(1, 1, 8, 8, dtype=torch.bfloat16), rois)
    assert pooled.eq(1).all() and gradient.any()


def test_roi_pool_cuts_bins_as_mmcv_does():
    def by_loops(features, rois):
        values = []
        for image, *corners in rois.tolist():
            x1, y1, x2, y2 = (0.25 * (corner + (index > 1)) for index, corner in enumerate(corners))
            for row in range(2):
                for column in range(3):
                    top, bottom = y1 + row * (y2 - y1) / 2, y1 + (row + 1) * (y2 - y1) / 2
                    left, right = x1 + column * (x2 - x1) / 3, x1 + (column + 1) * (x2 - x1) / 3
                    rows = slice(max(math.floor(top), 0), max(math.ceil(bottom), 0))
                    cells = features[int(image), :, rows, max(math.floor(left), 0) : max(math.ceil(right), 0)]
                    values.append(cells.amax((1, 2)) if cells.numel() else torch.zeros(len(cells)))
        return torch.stack(values).view(len(rois), 2, 3, -1).permute(0, 3, 1, 2)

    rois, features = random_rois(30, 0), torch.randn(2, 4, 20, 27)
    expected = value_and_gradient(by_loops, features, rois)
    torch.testing.assert_close(value_and_gradient(ops.RoIPool((2, 3), 0.25), features, rois), expected)


def test_focal_loss_equals_mmdets_python_form():
    logits, labels = torch.randn(6, 3, requires_grad=True), torch.tensor([0, 3, 2, 3, 1, 0])
    ours = ops.sigmoid_focal_loss(logits, labels, 2.0, 0.25, None, "sum")
    theirs = py_sigmoid_focal_loss(logits, torch.eye(4)[labels, :3], reduction="sum")
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, logits), torch.autograd.grad(theirs, logits))


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda boxes: ops.nms(boxes, torch.ones(1), 0.5, offset=1), "offset=1"),
        (lambda boxes: ops.soft_nms(boxes, torch.ones(1), offset=1), "soft_nms with offset=1"),
        (lambda boxes: ops.bbox_overlaps(boxes, boxes), "op 'bbox_overlaps'"),
        (lambda _: ops.RoIAlign(2, pool_mode="max")(torch.ones(1, 1, 4, 4), torch.zeros(1, 5)), "pool_mode='max'"),
    ],
)
def test_what_cannot_be_honoured_is_named(call, named):
    with pytest.raises(NotImplementedError, match=named):
        call(torch.tensor([[0, 0, 1, 1.0]]))


def test_a_compiled_mmcv_is_used_and_left_as_it_is(tmp_path):
    """A module that answers to every op's name stands for the compiled one."""
    copy = shutil.copytree(Path(mmcv.__file__).parent, tmp_path / "mmcv")
    (copy / "_ext.py").write_text(
        "def __getattr__(name):\n    if name[0] == '_':\n        raise AttributeError\n"
        "    return lambda *args, **kwargs: 'compiled'\n"
    )
    before = {path: path.read_bytes() for path in copy.rglob("*.py")}
    program = "import mmsrdet, mmcv._ext, mmcv.ops; print(mmcv._ext.__file__, mmcv.ops.get_compiler_version())"
    assert python("-c", program, PYTHONPATH=str(tmp_path)).split()[:2] == [str(copy / "_ext.py"), "compiled"]
    assert before == {path: path.read_bytes() for path in copy.rglob("*.py")}


def test_deformable_attention_on_a_gpu_equals_mmcvs_on_the_cpu(monkeypatch):
    torch.manual_seed(0)
    layer = ops.MultiScaleDeformableAttention(16, num_heads=2, num_levels=2, num_points=3, dropout=0, batch_first=True)
    for weight in layer.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    inputs = dict(query=torch.randn(2, 5, 16), value=torch.randn(2, 30, 16), reference_points=torch.rand(2, 5, 2, 2))
    inputs.update(spatial_shapes=torch.tensor([[4, 6], [2, 3]]), level_start_index=torch.tensor([0, 24]))

    def attended(device):
        output = layer.to(device)(**{name: tensor.to(device) for name, tensor in inputs.items()})
        gradients = torch.autograd.grad(output.square().sum(), list(layer.parameters()))
        return [tensor.cpu() for tensor in (output, *gradients)]

    expected = attended("cpu")
    monkeypatch.setattr("mmcv.ops.multi_scale_deform_attn.IS_CUDA_AVAILABLE", True)
    with simulated_gpu(), mock.patch.object(_ext, "ms_deform_attn_backward", wraps=_ext.ms_deform_attn_backward) as op:
        torch.testing.assert_close(attended("cuda"), expected)
    assert op.called
