"""A small centre-heatmap detector, after Zhou, Wang and Krähenbühl (2019), to check advice on."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

import orbitwise as ow
from orbitwise._core.transformation import move
from orbitwise._train.schedules import SCHEDULES

STRIDE = 4

_KEPT = 60  # detections in an image
_MATCH = 0.5
_PRIOR_LOGIT = -2.2


def trained_precision(data: ow.Dataset, spec: str, seed: int, *, epochs: int) -> float:
    """The mean over classes of the test AP, at an IoU of 0.5. Specs share weights and batches."""
    step, shape, schedule = ow.transforms.parse(spec), data.form.shape, SCHEDULES["dense"]
    torch.manual_seed(seed)
    network = _network(shape[0], len(data.classes))
    optimiser = schedule.optimise(list(network.parameters()))
    orders = [torch.randperm(len(data)) for _ in range(epochs)]
    steps = schedule.steps_per_epoch(len(data))
    for epoch, order in enumerate(orders):
        params = step.draw(torch.rand(len(data), step.randoms, dtype=torch.float64), shape)
        x = step.apply(data.x / 255, params).float()
        boxes = move(step, data.targets, params, shape).values
        for number, rows in enumerate(order.tensor_split(steps)):
            schedule.set_rates(optimiser, (epoch + number / steps) / epochs)
            optimiser.zero_grad()
            _loss(_run(network, x[rows]), [boxes[row] for row in rows]).backward()
            optimiser.step()
    with torch.no_grad():
        found = _detections(_run(network.eval(), data.test.x / 255))
    return mean_average_precision(found, data.test.targets.values)


def _network(channels: int, classes: int) -> nn.Module:
    """Each cell gets its box's centre within it, the log of its size, and a logit per class."""
    layers: list[nn.Module] = []
    for outputs, halves, dilation in ((16, 1, 1), (32, 1, 1), (48, 0, 1), (48, 0, 2), (48, 0, 1)):
        layers.append(nn.Conv2d(channels, outputs, 3, 1, dilation, dilation, bias=False))
        layers += [*[nn.MaxPool2d(2)] * halves, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        channels = outputs
    head = nn.Conv2d(channels, 4 + classes, 1)
    head.bias.data = torch.tensor([0.5, 0.5, 1, 1, *[_PRIOR_LOGIT] * classes])
    return nn.Sequential(*layers, head).to(memory_format=torch.channels_last)


def _run(network: nn.Module, x: Tensor) -> Tensor:
    return network((x - 0.5).contiguous(memory_format=torch.channels_last))


def _loss(maps: Tensor, boxes: list[Tensor]) -> Tensor:
    """A focal loss on Gaussian peaks, and an L1 loss on the boxes at their centres."""
    items, channels, height, width = maps.shape
    item = torch.arange(items).repeat_interleave(torch.tensor([len(each) for each in boxes]))
    every = torch.cat(boxes)
    low, high, label = every[:, :2] / STRIDE, every[:, 2:4] / STRIDE, every[:, 4].long()
    centre, size = (low + high) / 2, high - low
    cell = centre.long().minimum(torch.tensor([width - 1, height - 1]))
    across, down = (
        (-(((torch.arange(side) - cell[:, [axis]]) / (size[:, [axis]] / 6)) ** 2) / 2).exp()
        for axis, side in enumerate((width, height))
    )
    peaks = (down[:, :, None] * across[:, None]).flatten(1)
    planes = (item * (channels - 4) + label)[:, None].expand_as(peaks)
    logits = maps[:, 4:].reshape(-1, height * width)
    heat = torch.zeros_like(logits).scatter_reduce(0, planes, peaks, "amax")
    hit = logits.sigmoid()
    at_centres = (1 - hit) ** 2 * functional.logsigmoid(logits)
    elsewhere = (1 - heat) ** 4 * hit**2 * functional.logsigmoid(-logits)
    said = maps[item, :4, cell[:, 1], cell[:, 0]]
    error = (said - torch.cat((centre - cell, size.log()), 1)).abs().sum()
    return (error - torch.where(heat == 1, at_centres, elsewhere).sum()) / max(1, len(every))


def _detections(maps: Tensor) -> Tensor:
    """Items×kept×6: x1, y1, x2, y2, the class and the confidence, best first."""
    height, width = maps.shape[2:]
    heat = maps[:, 4:].sigmoid()
    heat = heat * (heat == functional.max_pool2d(heat, 3, 1, 1))
    confidence, index = heat.flatten(1).topk(_KEPT)
    label, cell = index // (height * width), index % (height * width)
    said = maps[:, :4].flatten(2).mT.take_along_dim(cell[..., None], 1)
    centre = torch.stack((cell % width, cell // width), 2) + said[..., :2]
    half = said[..., 2:].exp() / 2
    corners = STRIDE * torch.cat((centre - half, centre + half), 2)
    return torch.cat((corners, label[..., None], confidence[..., None]), 2)


def mean_average_precision(found: Tensor, boxes: tuple[Tensor, ...]) -> float:
    """As VOC's from 2010: each box is matched once, and precision never rises with recall."""
    true = pad_sequence(list(boxes), batch_first=True, padding_value=-1)
    ours, theirs = found[:, :, None], true[:, None]
    sides = ours[..., 2:4].minimum(theirs[..., 2:4]) - ours[..., :2].maximum(theirs[..., :2])
    shared = sides.clamp(min=0).prod(-1)
    areas = sum((each[..., 2:4] - each[..., :2]).prod(-1) for each in (ours, theirs))
    overlap, nearest = (shared / (areas - shared) * (ours[..., 4] == theirs[..., 4])).max(2)
    claims = functional.one_hot(nearest, true.shape[1]) * (overlap >= _MATCH)[..., None]
    right = (claims * (claims.cumsum(1) == 1)).any(2).flatten()
    labels, confidence = found[..., 4].flatten(), found[..., 5].flatten()
    precisions = []
    for label, count in zip(*torch.cat(boxes)[:, 4].unique(return_counts=True), strict=True):
        hits = right[labels == label][confidence[labels == label].argsort(descending=True)]
        precision = hits.cumsum(0) / torch.arange(1, len(hits) + 1)
        precisions.append(float(precision.flip(0).cummax(0).values.flip(0)[hits].sum() / count))
    return float(np.mean(precisions))
