"""The trainer beside a plain loop, and averaged inference beside ttach."""

from __future__ import annotations

import random
import statistics

import torch
from torch.nn import functional

import orbitwise as ow
from benchmarks.common import dataset, print_table, timed
from orbitwise._models.architectures import build_model
from orbitwise._train.schedules import SCHEDULES
from orbitwise._train.trainer import Recipe, Trainer

ROUNDS = 9


class Augmented(torch.utils.data.Dataset):
    """Flip and crop, item by item, in as few tensor operations as it takes."""

    def __init__(self, data: ow.Dataset) -> None:
        self.x, self.y = data.x, data.y

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        item = self.x[index].float() / 255
        item = item.flip(-1) if random.random() < 0.5 else item
        top, left, (_, height, width) = random.randint(0, 8), random.randint(0, 8), item.shape
        padded = functional.pad(item, (4, 4, 4, 4), mode="replicate")
        return padded[:, top : top + height, left : left + width], self.y[index]


def main(arguments: list[str]) -> None:
    data = ow.load(dataset("cifar10"), samples=1024)
    # The first part of our model turns its input channels-last, which a plain loop would not.
    plain = build_model("cnn", data.form, len(data.classes), data.task)[1:]
    optimiser = torch.optim.SGD(plain.parameters(), 0.01, 0.9, weight_decay=5e-4, nesterov=True)
    loader = torch.utils.data.DataLoader(Augmented(data), 64, shuffle=True)

    def plain_epoch() -> None:
        for x, y in loader:
            optimiser.zero_grad()
            functional.cross_entropy(plain(x), y, label_smoothing=0.1).backward()
            optimiser.step()

    spec, schedule = ow.transforms.parse("hflip+crop:4"), SCHEDULES["quick"]
    recipe = Recipe(model="cnn", transformation=spec, schedule=schedule, epochs=ROUNDS)
    trainer = Trainer(recipe, data, torch.device("cpu"))
    race("Training", len(data), {"plain float32 loop": plain_epoch, "orbitwise": trainer.run_epoch})

    import ttach

    model, x = plain.eval(), data.x.float() / 255
    theirs = ttach.ClassificationTTAWrapper(model, ttach.aliases.d4_transform())
    ours = ow.average(model, "d4", over="logits")
    with torch.no_grad():
        torch.testing.assert_close(ours(x[:8]), theirs(x[:8]), atol=1e-4, rtol=1e-4)
        for size in (1, 64, 256):
            parts = x[: 32 if size == 1 else 256].split(size)
            rivals = {"ttach": theirs, "orbitwise": ours}
            work = {
                name: lambda f=f, p=parts: [f(part) for part in p] for name, f in rivals.items()
            }
            race(f"d4 inference, batches of {size}", sum(map(len, parts)), work)


def race(title: str, images: int, rivals: dict) -> None:
    """In turns, so that a slow spell of the machine hits both."""
    rounds = [[timed(work)[1] for work in rivals.values()] for _ in range(ROUNDS)]
    rates = [images / statistics.median(seconds) for seconds in zip(*rounds, strict=True)]
    rows = [
        (name, f"{r:.0f}", f"{r / rates[0]:.2f}") for name, r in zip(rivals, rates, strict=True)
    ]
    print_table((title, "Images a second", "Ratio"), rows)
