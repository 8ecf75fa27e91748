"""Settings and figures of Zhu, An and Huang (2021). None marks a cell that we could not read."""

from __future__ import annotations

from dataclasses import dataclass

# As their code has them, which differs from their text: 2° steps, and zeros for padding.
SPECS = {
    "Base": "none",
    "ColorJitter": "jitter:0.25",
    "Cutout": "cutout:0.05",
    "Flip": "hflip",
    "Rotate": "rotate:30:step=2:interp=nearest:fill=zero",
    "Crop": "crop:4:fill=zero",
    "3D-view": "views",
}


@dataclass(frozen=True)
class Row:
    covers: tuple[int | None, ...]
    accuracy: float
    gap: float | None
    normalised: tuple[int, ...] = ()


@dataclass(frozen=True)
class Table:
    data: str
    size: int
    radii: tuple[float, ...]
    rows: dict[str, Row]


TABLES = {
    9: Table(
        "cifar10",
        32,
        (4.9, 6.2, 7.6),
        {
            "Base": Row((1000, 992, 954), 85.43, 14.57, (1000, 992, 954)),
            "ColorJitter": Row((927, 710, 372), 85.82, 14.18, (1000, 994, 963)),
            "Cutout": Row((999, 974, 902), 87.24, 12.75, (1000, 993, 963)),
            "Flip": Row((999, 990, 946), 89.67, 10.33, (1000, 995, 964)),
            "Rotate": Row((999, 976, 909), 89.91, 10.05, (1000, 988, 939)),
            "Crop": Row((996, 961, 863), 92.52, 7.48, (999, 985, 909)),
        },
    ),
    7: Table(
        "cifar100",
        32,
        (5.7, 7.5, 9.4),
        {
            "Base": Row((1000, None, None), 60.06, 39.91),
            "Flip": Row((1000, 984, 945), 66.49, 33.48),
            "Rotate": Row((1000, None, 921), 67.79, 32.17),
            "Crop": Row((995, 965, 863), 72.44, 27.53),
        },
    ),
    8: Table(
        "restricted-imagenet",
        64,
        (14.6, 18.4, 21.6),
        {
            "Base": Row((1000, 990, 955), 82.85, 17.14),
            "Flip": Row((None, 986, 941), 88.07, 11.92),
            "Rotate": Row((998, 967, 883), 88.61, None),
            "Crop": Row((995, 947, 793), 91.38, 8.37),
        },
    ),
}

# Table 10, on ShapeNet: accuracy and gap at 100, 1000 and all examples per class.
TABLE_10 = {
    "Base": ((64.25, 20.88), (77.50, 21.70), (86.67, 12.23)),
    "Flip": ((65.00, 13.84), (78.15, 16.26), (87.22, 9.21)),
    "Rotate": ((63.50, 4.88), (76.70, 8.98), (87.00, 5.12)),
    "Crop": ((54.56, -4.00), (69.60, 2.20), (83.55, 1.58)),
    "3D-view": ((64.75, 2.25), (79.20, 3.18), (88.28, 2.00)),
}


def shown(value: float | None) -> str:
    return "–" if value is None else f"{value:g}"
