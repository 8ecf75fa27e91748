"""Exported code on real photos, beside the same pipeline written by hand."""

import statistics

import torch
from PIL import Image
from torchvision import transforms

import orbitwise as ow
from benchmarks.common import dataset, print_table, timed

SPEC = "resized-crop:0.35+hflip+rotate:15:p=0.5+jitter:0.25:p=0.5"
BY_HAND = transforms.Compose(
    [
        transforms.RandomResizedCrop(224, scale=(0.35, 1)),
        transforms.RandomHorizontalFlip(),
        transforms.RandomApply(
            [transforms.RandomRotation(15, transforms.InterpolationMode.BILINEAR)]
        ),
        transforms.RandomApply([transforms.ColorJitter(0.25, 0.25, 0.25)]),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
)


def main(arguments: list[str]) -> None:
    photos = [Image.open(p).convert("RGB") for p in sorted(dataset("flowers").rglob("*.jpg"))[:200]]
    code: dict = {}
    exec(ow.export(SPEC, to="torchvision", complete=True).code, code)
    torch.set_num_threads(1)  # as in a DataLoader's worker

    def seconds(transform: object, seed: int) -> float:
        torch.manual_seed(seed)
        return timed(lambda: [transform(photo).shape for photo in photos])[1]

    rounds = [[seconds(t, seed) for t in (BY_HAND, code["train_transform"])] for seed in range(9)]
    theirs, ours = (1000 * statistics.median(s) / len(photos) for s in zip(*rounds, strict=True))
    rows = [("by hand", f"{theirs:.2f}", 1), ("--complete", f"{ours:.2f}", f"{ours / theirs:.2f}")]
    print_table((f"{len(photos)} photos", "Milliseconds each", "Ratio"), rows)
