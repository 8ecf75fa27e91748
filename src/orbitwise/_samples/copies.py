"""Finding items that are not independent of each other."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse, spatial
from scipy.sparse import csgraph
from torch import Tensor

from orbitwise._core.batches import joined
from orbitwise._core.dataset import Dataset, Rows, keys_of
from orbitwise._core.form import to_float
from orbitwise._core.randomness import Keys, content_keys

# Resizing and saving again round each pixel anew, so copies agree only this closely:
_MOST_PIXEL_CHANGE = 3.5 / 255
_MOST_SHARE_OF_CONTRAST = 0.03
_MOST_CELL_CHANGE = 1 / 255  # in the mean of a sixteenth of the image
_NEIGHBOURS = 3
_VALUES_AT_ONCE = 2**22


def copy_keys(data: Dataset) -> Keys:
    """Keys that copies share, even where one image is a flip or a quarter turn of the other."""
    if data.form.kind != "image":
        return keys_of(data)
    exact = np.minimum.reduce([content_keys(pose) for pose in _poses(data.x.numpy())])
    if not data.form.unit_range:
        return exact
    keys, first, which = np.unique(exact, return_index=True, return_inverse=True)
    family = components(len(keys), _rounded_copies(data.x, first))
    return keys[np.unique(family, return_index=True)[1]][family][which]


def independent_groups(data: Dataset) -> Rows:
    """Numbers from 0 that join the user's groups and all copies: what is held out together."""
    if "_independent_groups" not in vars(data):  # several steps of one command ask
        vars(data)["_independent_groups"] = _join_copies_and_groups(data)
    groups: Rows = vars(data)["_independent_groups"]
    return groups


def _join_copies_and_groups(data: Dataset) -> Rows:
    links = []
    for tie in (copy_keys(data), *([] if data.groups is None else [data.groups])):
        _, first, which = np.unique(tie, return_index=True, return_inverse=True)
        links.append(np.stack([np.arange(len(data)), first[which]], 1))
    return components(len(data), np.concatenate(links))


def components(count: int, pairs: Rows) -> Rows:
    graph = sparse.coo_matrix((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1], np.int64)


def _poses(x: np.ndarray) -> Sequence[np.ndarray]:
    turns = [x, x.swapaxes(-1, -2)] if x.shape[-1] == x.shape[-2] else [x]
    return [turn[..., ::down, ::across] for turn in turns for down in (1, -1) for across in (1, -1)]


def _rounded_copies(x: Tensor, rows: Rows) -> Rows:
    """Pairs of places in ``rows``. A summary that no flip changes picks the few to compare."""
    step = max(1, _VALUES_AT_ONCE // x[0].numel())

    def planes(places: Rows) -> Tensor:
        return to_float(x[torch.from_numpy(rows[places])]).float().flatten(1, -3)

    def summary(places: Rows) -> Tensor:
        cells = torch.nn.functional.adaptive_avg_pool2d(planes(places).mean(1), 4)
        return cells.flatten(1).sort().values

    places = np.arange(len(rows))
    summaries = joined((summary(places[i : i + step]) for i in places[::step]), len(rows)).numpy()
    _, nearest = spatial.KDTree(summaries).query(
        summaries, _NEIGHBOURS + 1, p=np.inf, distance_upper_bound=_MOST_CELL_CHANGE
    )
    pairs = np.stack([np.repeat(places, _NEIGHBOURS + 1), nearest.ravel()], 1)
    pairs = np.unique(
        np.sort(pairs[(pairs[:, 1] < len(rows)) & (pairs[:, 0] != pairs[:, 1])]), axis=0
    )
    alike = np.zeros(len(pairs), bool)
    for start in range(0, len(pairs), step):
        one, other = (planes(side).numpy() for side in pairs[start : start + step].T)
        # Nearly flat images, such as open sea, are all close to each other without being copies.
        contrast = np.minimum(*(image.var((2, 3)).mean(1) for image in (one, other)))
        for pose in _poses(other):
            change = np.abs(one - pose).reshape(len(one), -1)
            is_slight = np.square(change).mean(1) < _MOST_SHARE_OF_CONTRAST**2 * contrast
            alike[start : start + step] |= is_slight & (change.max(1) <= _MOST_PIXEL_CHANGE)
    return pairs[alike]
