"""A step that the field needs is kept, strengthened or added, and the result says why."""

import pickle

import albumentations as A
import kornia.augmentation as K
import numpy as np
import pytest
from pipelines import Opened, defined, give_same_pixels, output
from scipy.ndimage import gaussian_filter
from torchvision import transforms as T

import orbitwise as ow
from orbitwise._check.steps import spec_for

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def checked(arrows):
    def check(pipeline, change, **options):
        field = change(arrows[0][90:]).astype(np.uint8)
        return ow.check(
            arrows[0][:90], arrows[1][:90], pipeline=pipeline, field=field, views=4, **options
        )

    return check


def softer(images):
    return gaussian_filter(images.astype(float), (0, 1, 1, 0), mode="nearest")


def test_a_step_that_reaches_the_field_is_kept_for_it(checked):
    result = checked([T.GaussianBlur(11, (0.1, 2.5))], softer, add=False)
    assert [(step.action, step.cause) for step in result.steps] == [("keep", "field")]
    assert not result.changes
    assert "GaussianBlur: needed to reach the field" in str(result)


@pytest.mark.parametrize("pipeline", [[T.GaussianBlur(3, (0.1, 0.4))], "blur:0.4"])
def test_a_step_that_falls_short_is_strengthened(checked, pipeline, tmp_path):
    result = checked(pipeline, softer, add=False)
    (change,) = result.changes
    assert (change.action, result.steps[0].action, result.harmful) == (
        "strengthen",
        "strengthen",
        (),
    )
    assert change.text.startswith("for the field")
    assert 1 <= 16 * float(result.policy.split(":")[1]) <= 2.5
    result.save_report(tmp_path / "check.html")
    assert "The field beside the training set" in (tmp_path / "check.html").read_text()


def test_a_missing_step_is_added_unless_the_user_forbids_it(checked):
    pipeline = T.Compose([T.ToTensor(), T.Normalize([0.5], [0.5])])
    result = checked(pipeline, lambda images: images * 0.4)
    assert "field" in [addition.cause for addition in result.additions]
    assert all(change.done for change in result.changes)
    levels = [output(result.pipeline, seed).mean() for seed in range(20)]
    assert min(levels) < output(pipeline).mean() - 0.4
    alone = checked(pipeline, lambda images: images * 0.4, add=False)
    assert (alone.changes, list(alone.field.left_out)) == ((), list(result.field.steps))


@pytest.mark.parametrize(
    "pipeline",
    [
        T.Compose([T.ToTensor()]),
        A.Compose([A.Normalize()]),
        K.AugmentationSequential(K.Normalize(0.5, 0.2)),
    ],
    ids=["torchvision", "albumentations", "kornia"],
)
def test_a_step_that_the_library_lacks_is_defined_and_can_be_pickled(pipeline):
    opened, specs = Opened(pipeline), ["exposure:1:way=down", "white-balance:0.2", "jpeg:30"]
    mended = opened.mend(add=specs)
    assert [change.done for change in opened.changes] == [True] * 3
    assert give_same_pixels(pickle.loads(pickle.dumps(mended)), mended)
    assert give_same_pixels(defined(opened.code), mended)


@pytest.mark.parametrize(
    ("pipeline", "name", "to", "edits"),
    [
        (
            [T.ColorJitter(0.2, hue=0.1)],
            "ColorJitter",
            "jitter:0.6:only=brightness",
            {"brightness": (0.4, 1.6)},
        ),
        (A.to_dict(A.Compose([A.Rotate(10, p=1)])), "Rotate", "rotate:25", {"limit": (-25, 25)}),
        ({"degrees": 10, "task": "detect"}, "degrees", "rotate:25", {"degrees": 25}),
    ],
)
def test_which_arguments_make_a_step_stronger(pipeline, name, to, edits):
    opened = Opened(pipeline)
    step = opened[name]
    effect = opened.pipeline.stronger(step, step.effects[0], ow.transforms.parse(to))
    assert (effect.edits, spec_for([effect], opened.shape)) == (edits, to)
