import numpy as np
import pytest


@pytest.fixture(scope="session")
def arrows():
    """Bars with a blob at one end: left and right are mirror images, and up is its own."""
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 70, (150, 16, 16, 3)).astype(np.uint8), np.arange(150) % 3
    for image, label in zip(x, y, strict=True):
        top, left = rng.integers(5, 9), rng.integers(1, 4)
        image[top : top + 2, left : left + 11] = 200
        image[top - 2 : top + 4, left : left + 3] = 255
        image[:] = (image, image[:, ::-1], image.transpose(1, 0, 2))[label].copy()
    return x, np.array(["left", "right", "up"])[y]
