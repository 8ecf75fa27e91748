"""The tuned constants of the score and the policy. Scores are falls in Brier loss."""

from dataclasses import dataclass
from typing import NamedTuple


class _Unstated(int):
    """A default that can be told from the same number, given on purpose."""


DEFAULT_SAMPLES = _Unstated(1000)


class Weights(NamedTuple):
    """Of the score's terms. ``benchmarks/advice`` fits them to trained gains."""

    patches: float
    shift: float
    backbone: float
    variety: float


@dataclass(frozen=True)
class Constants:
    filters: int = 16
    """Each is used with both signs. The cost of the kernel grows with their number."""
    patch: int = 5
    """A filter's side in pixels: wide enough for an edge or a corner."""
    cells: int = 64
    """Pooling regions. So many keep the layout that flips and shifts change."""
    threshold: float = 0.5
    """In deviations. Responses below it are mostly noise."""
    whitening_floor: float = 0.02
    """Of the mean variance, so that whitening does not blow up the finest detail."""
    sharpness: float = 2.0
    """The kernel is exp(−this · distance² / the features' total variance)."""
    ridge: float = 0.1
    """Small, because a network fits its training items almost exactly."""

    view_budget: int = 8000
    """Items of 32×32 times views, so that small samples get more views."""
    fewest_views: int = 8
    """Enough for every flip and quarter turn."""
    most_views: int = 48
    fewest_product_views: int = 12
    mild_spread: float = 0.15
    """Views that differ less than this, where two items differ by 1, get half of the draws."""
    centre_budget: int = 6000
    """Examples times the centres that stand for each one's views. The work is its square."""
    wide_spread: float = 0.5
    """Views that differ this much get all of those centres."""

    pixel_budget: int = 1000 * 32 * 32
    """A sample of few large images is analysed at a larger side, as far as this allows."""
    larger_sides: tuple[int, ...] = (48, 64)

    least_zoom: float = 3
    """Images this many times as large as they are analysed are looked at in windows too."""
    finest_side: int = 2048
    """Hardly anyone trains on larger whole images."""
    usual_crop: int = 512
    """Assumed where objects need an image of more than twice this side."""
    visible_width: float = 3
    """In pixels. A narrower object is lost."""
    clear_width: float = 10
    """And one this wide shows its shape to a patch."""
    windows_per_item: int = 4
    dense_windows: int = 300
    """In all, for masks or boxes. With their whole views they cost as much as ``dense_items``."""
    window_shares: tuple[float, ...] = (0.3, 0.6, 0.9)
    """Of the kernel, beside the whole view. Leave-one-out picks one."""
    detail_gain: float = 0.25
    """The share of the loss that windows must remove, before a larger training size is assumed."""

    points: int = 1500
    """In masks or at boxes. The work is cubic in them."""
    dense_items: int = 500
    """The most images that those points lie in."""
    windows: tuple[tuple[int, float], ...] = ((2, 1.0), (6, 1.0), (16, 1.0))
    """The cells in which a point sees its surroundings: their side in pixels, and weight."""
    colour: float = 0.2
    """The weight of colours beside patch responses."""
    looseness: float = 1.0
    """What (1 − IoU)³ of moved boxes costs. It is reasoned, not fitted: at an IoU of 0.5, where AP
    counts a box as missed, the step loses an eighth."""

    backbone_views: int = 4
    """The item and three more, or a whole small group. Each costs a pass through the network."""
    backbone_cells: int = 3
    """A side. Globally pooled features already ignore the shifts and turns that we ask about."""
    patch_side: int = 64
    """Beside a backbone, patch features see the images shrunk to this: their own largest size."""
    normalising_items: int = 72
    """Enough to estimate batch normalisation's statistics, at a third of a pass."""
    backbone_operations: float = 4e13
    """All that a default ranking may ask of a backbone: five minutes of two cores."""

    from_scratch: Weights = Weights(patches=0.47, shift=0.33, backbone=0.0, variety=0.037)
    fine_tuning: Weights = Weights(patches=0.36, shift=0.0, backbone=0.48, variety=0.017)
    dense: Weights = Weights(patches=0.47, shift=0.5, backbone=0.0, variety=0.0)
    """For masks, boxes and numbers. Each says more than a class, and variety showed no gain."""
    knee: float = 0.06
    """From scratch, effects count in full up to about here, and by their logarithm beyond."""
    spoiling_loss: float = 0.02
    """Each measured loss of this size cuts what variety counts for by a factor of e."""
    doubt: float = 0.5
    """The share of each heuristic term that an interval allows to be wrong."""
    unseen_loss: float = 0.05
    """An interval reaches this far down where the proxy model is blind to a cost."""
    gain_from_scratch: tuple[float, float] = (0.72, 4.3)
    """Trained gains in accuracy lay within these multiples of the score in four cases of five."""
    gain_fine_tuning: tuple[float, float] = (0.69, 0.78)
    gain_dense: tuple[float, float] = (0.0, 4.0)
    """A rough range: four datasets are too few to calibrate one."""
    gain_slack: float = 0.015
    """Added to either end of that range, for the noise of one training."""

    negligible: float = 0.005
    """An interval within this is neutral, whatever its sign."""
    small: float = 0.015
    """An interval within this is neutral if it holds 0."""
    merged: float = 0.02
    """The probability that two classes must newly trade to count as merged."""
    merged_ratio: float = 1.5
    """And that as a multiple of what they traded before: cats and dogs are confused anyway."""
    merger: float = 0.99
    """The confidence, over all classes, that two of them are newly taken for each other."""
    above_chance: float = 0.998
    """The confidence, over all steps, that the proxy model learns anything at all."""

    pairing: float = 0.99
    """The confidence that masks or boxes fit their own images better than shuffled ones."""

    least_swap: float = 0.7
    """How much mirrored items must look like the other class, where its own items do by 1."""
    least_negation: float = 0.3
    """The same for a number's sign. A model of numbers carries over less well to mirror images."""
    least_opposition: float = 0.5
    """How far the edges of two classes must lean opposite ways, where 1 is exactly opposite."""

    admission: float = 0.99
    """The confidence that a step helps alone: stricter than a verdict, as many are tried."""
    objection: float = 0.95
    """The confidence of harm that keeps a usual step out."""
    strange: float = 0.9999
    """The confidence that mirrored items are unlike the data. Its interval takes the items for
    independent, which they are not quite, and so is too narrow."""
    preference: float = 0.95
    """The confidence with which a step must beat a more usual or a milder one. Less would let
    the policy change with the sample."""
    raising: float = 0.68
    """The confidence that a further step raises the whole: one standard error."""
    lowering: float = 0.99
    """The confidence that one of the user's steps lowers their whole pipeline."""
    weaker: float = 0.8
    """A step is weakened to less than this share of its strength, or not at all."""
    field_reach: float = 0.7
    """A step with this share of the strength that the field is given still reaches its shift."""
    most_steps: int = 5
    """A symmetry, a warp, a crop, a change of colour and an erasure."""
    ceiling: float = 0.98
    """A proxy model this accurate leaves nothing for variety to gain."""
    most_trials: int = 4
    """Further steps tried on the whole. Each costs as much as a candidate."""
    chance: float = 0.5
    """Of a step that is there for variety: the other items stay as the test items are."""


SETTINGS = Constants()
