"""A stand-in for `mmcv._ext`, mmcv's compiled module, on torchvision's kernels.

Names and arguments are those that `mmcv.ops` calls. Results are written into the given tensors.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torchvision
from torch import Tensor

_kernels = torch.ops.torchvision


def _refuse(what: str) -> NoReturn:
    raise NotImplementedError(
        f"mmcv's {what} needs a compiled mmcv. Without one, mmsrdet provides NMS, soft-NMS, RoIAlign, "
        "RoIPool, sigmoid focal loss and multi-scale deformable attention."
    )


def __getattr__(name: str) -> Callable[..., NoReturn]:
    # mmcv asserts on import that every op exists, so a missing one can fail only when called.
    if name.startswith("__"):
        raise AttributeError(name)
    return lambda *args, **kwargs: _refuse(f"op {name!r}")


def get_compiler_version() -> str:
    return "n/a"


get_compiling_cuda_version = get_compiler_version


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    if offset != 0:
        _refuse(f"nms with offset={offset}")
    return torchvision.ops.nms(boxes.float(), scores.float(), iou_threshold)


def softnms(
    boxes: Tensor,
    scores: Tensor,
    dets: Tensor,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: int,
    offset: int,
) -> Tensor:
    """Soft-NMS (Bodla et al. 2017). `method` is 0 for plain, 1 for linear and 2 for Gaussian."""
    if offset != 0:
        _refuse(f"soft_nms with offset={offset}")
    places = torch.arange(len(boxes))
    kept: list[int] = []
    while len(places):
        top = int(scores.argmax())
        dets[len(kept)] = torch.cat([boxes[places[top]], scores[top, None]])
        kept.append(int(places[top]))
        overlap = torchvision.ops.box_iou(boxes[places[top], None], boxes[places])[0].nan_to_num()
        if method == 2:
            scores = scores * torch.exp(-overlap.square() / sigma)
        else:
            scores = scores * torch.where(overlap >= iou_threshold, (1 - overlap) * method, 1)
        remaining = (scores >= min_score) & (places != kept[-1])
        places, scores = places[remaining], scores[remaining]
    return torch.tensor(kept, dtype=torch.long)


def _wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def roi_align_forward(input: Tensor, rois: Tensor, output: Tensor, *argmax: Tensor, **options: Any) -> None:
    if options["pool_mode"] != 1:
        _refuse("roi_align with pool_mode='max'")
    input = _wide(input)
    scale, ratio, aligned = options["spatial_scale"], options["sampling_ratio"], options["aligned"]
    output.copy_(_kernels.roi_align(input, rois.to(input), scale, *output.shape[2:], ratio, aligned))


def roi_align_backward(
    grad: Tensor, rois: Tensor, argmax_y: Tensor, argmax_x: Tensor, grad_input: Tensor, **options: Any
) -> None:
    grad = _wide(grad)
    scale, ratio, aligned = options["spatial_scale"], options["sampling_ratio"], options["aligned"]
    shapes = (*grad.shape[2:], *grad_input.shape)
    grad_input.copy_(_kernels._roi_align_backward(grad, rois.to(grad), scale, *shapes, ratio, aligned))


def roi_pool_bins(rois: Tensor, scale: float, rows: int, columns: int) -> Tensor:
    """Each of mmcv's bins as a RoI of its own, in cells. torchvision, unlike mmcv, rounds before it cuts."""
    start = rois[:, 1:3] * scale
    size = (rois[:, 3:5] + 1) * scale - start
    row, column = torch.meshgrid(*(torch.arange(n, device=rois.device) for n in (rows, columns)), indexing="ij")
    place = torch.stack([column.flatten(), row.flatten()], dim=1)
    step = (size / size.new_tensor([columns, rows]))[:, None]
    low, high = (start[:, None] + place * step).floor(), (start[:, None] + (place + 1) * step).ceil() - 1
    return torch.cat([rois[:, None, :1] + low[..., :1] * 0, low, high], dim=2).reshape(-1, 5)


def roi_pool_forward(input: Tensor, rois: Tensor, output: Tensor, argmax: Tensor, **options: Any) -> None:
    input = _wide(input)
    count, channels, rows, columns = output.shape
    bins = roi_pool_bins(_wide(rois), options["spatial_scale"], rows, columns)
    values, where = (
        result.view(count, rows, columns, channels).permute(0, 3, 1, 2)
        for result in _kernels.roi_pool(input, bins.to(input), 1.0, 1, 1)
    )
    reversed_roi = (rois[:, 3:5] + 1 <= rois[:, 1:3]).any(1)[:, None, None, None]
    output.copy_(values.masked_fill(reversed_roi, 0))
    argmax.copy_(where.masked_fill(reversed_roi, -1))


def roi_pool_backward(grad: Tensor, rois: Tensor, argmax: Tensor, grad_input: Tensor, **options: Any) -> None:
    grad = _wide(grad).contiguous()
    shapes = (*grad.shape[2:], *grad_input.shape)
    grad_input.copy_(_kernels._roi_pool_backward(grad, rois.to(grad), argmax, 1.0, *shapes))


def _focal_loss(logits: Tensor, target: Tensor, weight: Tensor, gamma: float, alpha: float) -> Tensor:
    if weight.numel():
        _refuse("sigmoid_focal_loss with class weights")
    logits = _wide(logits)
    one_hot = target[:, None] == torch.arange(logits.shape[1], device=target.device)
    return torchvision.ops.sigmoid_focal_loss(logits, one_hot.to(logits), alpha, gamma)


def sigmoid_focal_loss_forward(
    input: Tensor, target: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    output.copy_(_focal_loss(input, target, weight, gamma, alpha))


def sigmoid_focal_loss_backward(
    input: Tensor, target: Tensor, weight: Tensor, grad_input: Tensor, gamma: float, alpha: float
) -> None:
    with torch.enable_grad():
        logits = input.detach().requires_grad_()
        total = _focal_loss(logits, target, weight, gamma, alpha).sum()
    grad_input.copy_(torch.autograd.grad(total, logits)[0])


def _attend(value: Tensor, shapes: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
    """mmcv's own plain form, which it takes by itself only on the CPU."""
    from mmcv.ops.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch

    with torch.autocast(value.device.type, enabled=False):
        return multi_scale_deformable_attn_pytorch(_wide(value), shapes.tolist(), _wide(locations), _wide(weights))


def ms_deform_attn_forward(
    value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor, im2col_step: int
) -> Tensor:
    return _attend(value, shapes, locations, weights).to(value.dtype)


def ms_deform_attn_backward(
    value: Tensor,
    shapes: Tensor,
    starts: Tensor,
    locations: Tensor,
    weights: Tensor,
    grad: Tensor,
    *input_grads: Tensor,
    im2col_step: int,
) -> None:
    with torch.enable_grad():
        value, locations, weights = (tensor.detach().requires_grad_() for tensor in (value, locations, weights))
        output = _attend(value, shapes, locations, weights)
    found = torch.autograd.grad(output, (value, locations, weights), _wide(grad))
    for input_grad, own in zip(input_grads, found, strict=True):
        input_grad.copy_(own)
