"""The layout of ``distances``."""

import numpy as np

from orbitwise._cover import Distances
from orbitwise._report.parts import Blocks, counted, data_heading, text


def layout(result: Distances) -> Blocks:
    yield from data_heading(result.data)
    views = counted(result.views, "view" if result.whole_orbit else "drawn view")
    yield text(f"Distances under {result.transform}, over {views}.")
    pairs = result.matrix[np.triu_indices(len(result.matrix), 1)]
    if len(pairs):
        yield text(
            "Least {:.4g}, median {:.4g}, most {:.4g}.".format(*np.quantile(pairs, (0, 0.5, 1)))
        )
