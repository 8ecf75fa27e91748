"""What each library's steps are read as, and with which odds. Nothing here is scored."""

import random

import albumentations as A
import kornia.augmentation as K
import numpy as np
import pytest
import timm.data
import torch
from PIL import Image, ImageFilter
from pipelines import DATA, PIXELS, WITH_BOXES, WITH_MASKS, Opened, defined, seed_all
from torchvision import transforms as T
from torchvision.transforms import v2

import orbitwise as ow
from orbitwise._check.objects.known import training_scale
from orbitwise._check.objects.nodes import from_object
from orbitwise._check.objects.odds import chance_of, gated_steps
from orbitwise._core.transformation import move
from orbitwise.transforms._grammar import product, spec_of

pytestmark = pytest.mark.filterwarnings("ignore")
NORMALISED = [T.ToTensor(), T.Normalize([0.5] * 3, [0.25] * 3)]


def read(pipeline, **options):
    return Opened(pipeline, **options).meanings()


def judged_as(*steps):
    (effect,) = Opened(list(steps)).steps[-1].effects
    return "called" if effect.is_called else spec_of(effect.transformation)


def views(step, count=64):
    """Of the first image, as the judge gets them."""
    x = DATA.x[:1].expand(count, -1, -1, -1) / 255
    whole = product(*(effect.transformation for effect in step.effects))
    uniform = torch.rand(count, whole.randoms, generator=torch.Generator().manual_seed(0))
    return whole.apply(x, whole.draw(uniform.double(), x.shape[1:])) - x


def darken(image):
    return image * torch.rand(())


READINGS = [
    (T.RandomHorizontalFlip(), "hflip"),
    (T.RandomHorizontalFlip(1), "preprocessing"),
    (T.RandomVerticalFlip(0), "keep"),
    (T.RandomCrop(32, padding=4), "crop:0.125"),
    (T.RandomCrop(32), "preprocessing"),
    (T.RandomResizedCrop(224), "resized-crop:0.08"),
    (T.RandomAffine(10, (0.1, 0.2), (0.9, 1.1), 5), "rotate:10+scale:0.1+shear:5+crop:0.2"),
    (T.ColorJitter(0.4, 0.4, 0.4, 0.1), "jitter:0.4+hue:0.1"),
    (T.ColorJitter(0.3), "jitter:0.3:only=brightness"),
    (T.RandomGrayscale(0.2), "grey:p=0.2"),
    (T.RandomApply([T.RandomRotation(20)], 0.3), "rotate:20:p=0.3"),
    (T.RandomChoice([T.RandomRotation((a, a)) for a in (0, 90, 180, 270)]), "rot90"),
    (T.RandAugment(), "randaugment:9"),
    (T.AutoAugment(), "called"),
    (v2.TrivialAugmentWide(), "trivialaugment"),
    (v2.RandomErasing(0.25, (0.1, 0.3)), "cutout:0.2:p=0.25"),
    (v2.GaussianNoise(sigma=0.1), "noise:0.1"),
    (v2.RandomPerspective(), "called"),
    (v2.MixUp(num_classes=2), "not-judged"),
    (v2.Lambda(lambda x: x * 2), "preprocessing"),
    (darken, "called"),
    (K.RandomRotation(10), "rotate:10:p=0.5"),
    (K.RandomGamma((0.7, 1.3)), "gamma:0.3"),
    (K.RandomHue((-0.1, 0.1)), "hue:0.1"),
    (K.RandomBrightness((0.8, 1.2)), "jitter:0.2:only=brightness"),
    (K.ColorJitter(0.1, 0.1, 0.1), "jitter:0.1"),
    (K.RandomCrop((32, 32), 4), "crop:0.125"),
    (A.Rotate(10, p=1), "rotate:10"),
    (A.Affine(scale=(0.8, 1.2), translate_percent=(-0.1, 0.1), p=1), "scale:0.2+crop:0.1"),
    (A.RandomGamma(p=1), "gamma:0.2"),
    (A.D4(), "d4"),
    (A.CoarseDropout((2, 2), (8, 8), (8, 8), p=1), "cutout:0.125"),
    (A.RandomBrightnessContrast(0.2, 0, p=1), "jitter:0.2:only=brightness"),
    (A.GridDistortion(), "called"),
]


@pytest.mark.parametrize(("step", "meaning"), READINGS, ids=lambda x: type(x).__name__)
def test_what_a_step_is_read_as(step, meaning):
    assert read([step]) == [meaning]


def test_chances_multiply_through_containers():
    choice = A.OneOf([A.Rotate(10, p=0.75), A.ToGray(p=0.25)], p=0.8)
    assert read(A.Compose([A.Sequential([choice], p=0.5)])) == ["rotate:10:p=0.3", "grey:p=0.1"]
    assert (
        read(v2.RandomChoice([v2.RandomRotation(10), v2.Identity()], [1, 3]))[0]
        == "rotate:10:p=0.25"
    )


def test_pixels_count_at_the_size_that_the_step_meets():
    assert read([T.Resize(64), T.RandomCrop(56)])[1] == "crop:0.07143"
    near, far = (Opened([T.Resize(side), T.GaussianBlur(7, (1, 2))]).steps[1] for side in (32, 128))
    assert views(far).abs().mean() < views(near).abs().mean() / 2


class Counted(A.ImageOnlyTransform):
    calls = 0

    def apply(self, image, **params):
        self.calls += 1
        return image


def counted(*chances):
    return [Counted(p=chance) for chance in chances]


@pytest.mark.parametrize(
    "container",
    [
        A.OneOf(counted(0.6, 0.2, 0.2), p=0.5),
        A.OneOrOther(*counted(0.1, 0.9), p=0.8),
        A.SomeOf(counted(1, 0.5, 0.2), n=2, p=0.8),
        A.SomeOf(counted(1, 1, 1), n=2, replace=True),
        A.RandomOrder(counted(1, 0.5, 0.2), n=1),
        A.OneOf([A.Sequential(counted(0.5, 1), p=0.1), A.SomeOf(counted(1), p=0.3)], p=1),
    ],
    ids=lambda container: type(container).__name__,
)
def test_the_odds_in_albumentations_are_those_that_it_runs_with(container):
    steps = list(gated_steps(from_object(container)))
    seed_all(container, 0)
    applied = np.zeros(len(steps))
    for _ in range(1500):
        before = [node.source.calls for node, _ in steps]
        container(image=PIXELS[0])
        applied += np.greater([node.source.calls for node, _ in steps], before)
    assert applied / 1500 == pytest.approx([chance_of(gates) for _, gates in steps], abs=0.04)


@pytest.mark.parametrize(
    ("count", "weights", "chances"),
    [
        (1, None, [1 / 6, 1 / 3, 1 / 3]),
        (2, None, [1 / 3, 2 / 3, 2 / 3]),
        ((1, 2), None, [1 / 4, 1 / 2, 1 / 2]),
        (True, None, [1 / 2, 1, 1]),
        (1, [2, 1, 1], [1 / 4, 1 / 4, 1 / 4]),
        (2, [2, 1, 1], [5 / 12, 7 / 12, 7 / 12]),
    ],
)
def test_the_odds_of_kornias_random_apply(count, weights, chances):
    steps = K.RandomRotation(10, p=0.5), K.RandomGrayscale(p=1), K.RandomHue((-0.1, 0.1))
    pipeline = K.AugmentationSequential(*steps, random_apply=count, random_apply_weights=weights)
    found = [chance_of(gates) for _, gates in gated_steps(from_object(pipeline))]
    assert found == pytest.approx(chances, abs=0.02)


def test_an_automatic_policy_of_kornia_is_one_step():
    (step,) = Opened(K.AugmentationSequential(K.auto.RandAugment(1, 10))).steps
    assert (step.name, step.chance, step.effects[0].is_called) == ("RandAugment", 1, True)


@pytest.mark.parametrize(("container", "counts"), [(A.OneOf, {1}), (A.Sequential, {0, 2})])
def test_a_choice_applies_one_child_and_a_sequence_all_or_none(container, counts):
    inner = container([A.Rotate(30, p=1), A.ToGray(p=1)], p=1 if container is A.OneOf else 0.5)
    whole = product(*(step.effects[0].transformation for step in Opened(A.Compose([inner])).steps))
    params = whole.draw(torch.rand(200, whole.randoms).double(), DATA.form.shape)
    applied = sum(rows[:, 0] for _, rows in whole._stages(params, DATA.form.shape))
    assert set(applied.tolist()) == counts


def test_fill_and_interpolation_count():
    smooth = T.InterpolationMode.BILINEAR
    assert judged_as(T.RandomRotation(30)) == "rotate:30:interp=nearest:fill=zero"
    assert judged_as(A.Rotate(30, border_mode=1, p=1)) == "rotate:30"
    assert judged_as(T.RandomCrop(32, 4, padding_mode="edge")) == "crop:0.125"
    assert judged_as(T.RandomRotation(30, smooth, fill=255)) == "called"
    assert views(Opened([T.RandomRotation(30, fill=255)]).steps[0]).mean() > 0.02


def test_a_range_that_is_not_ours_is_judged_by_calling_the_step():
    assert judged_as(T.RandomRotation((0, 90))) == "called"
    assert views(Opened([T.ColorJitter((0.5, 1))]).steps[0]).max() <= 0.005


def test_an_erasure_is_black_before_normalising_and_grey_after():
    assert views(Opened([T.ToTensor(), T.RandomErasing(1)]).steps[1]).max() <= 1e-6
    assert judged_as(*NORMALISED, T.RandomErasing(1)) == "cutout:0.175"


@pytest.mark.parametrize("data", [WITH_MASKS, WITH_BOXES], ids=["masks", "boxes"])
def test_a_called_step_in_a_choice_moves_the_targets_or_leaves_them(data):
    pipeline = A.Compose([A.OneOf([A.CLAHE(), A.Transpose()], p=1)])
    for step, has_moved in zip(Opened(pipeline, data).steps, (False, True), strict=True):
        (effect,) = step.effects
        rows = torch.tensor([[1.0, 7], [0, 7]]).double()  # applied, and not
        given = data.targets.take(torch.arange(2))
        moved = move(effect.transformation, given, rows, data.form.shape)
        is_same = [torch.equal(a, b) for a, b in zip(given.values, moved.values, strict=True)]
        assert is_same == [not has_moved, True]


def test_without_a_way_to_move_masks_only_steps_that_keep_places_are_judged():
    assert read([T.RandomSolarize(128), T.RandomPerspective()], data=WITH_MASKS) == [
        "called",
        "not-judged",
    ]


class RandomHorizontalFlip:
    def __call__(self, image):
        return image.point(lambda level: level // 2) if random.random() < 0.5 else image


class GaussianBlur:
    def __init__(self, sigma):
        self.sigma = sigma

    def __call__(self, image):
        return image.filter(ImageFilter.GaussianBlur(random.uniform(*self.sigma)))


def test_a_class_that_shares_a_name_with_the_library_is_the_users_own():
    opened = Opened(T.Compose([RandomHorizontalFlip(), GaussianBlur((1, 2)), T.RandomRotation(90)]))
    assert opened.meanings() == ["called", "called", "rotate:90"]
    assert views(opened.steps[0]).max() <= 0
    flip, blur, _ = opened.mend(weaken=["RandomRotation"]).transforms
    assert (type(flip), type(blur), blur.sigma) == (RandomHorizontalFlip, GaussianBlur, (1, 2))
    assert "transforms.GaussianBlur" not in opened.code
    assert "'GaussianBlur' stands for your own" in opened.code


class Compose:
    def __init__(self, transforms):
        self.transforms = transforms

    def __call__(self, image, target):
        for step in self.transforms:
            image, target = step(image, target)
        return image, target


class PickOne(Compose):
    def __call__(self, image, target):
        return random.choice(self.transforms)(image, target)


def turn_both(image, mask):
    angle = random.uniform(-40, 40)
    return image.rotate(angle), mask.rotate(angle)


def flip_both(image, mask):
    flipped = [each.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for each in (image, mask)]
    return flipped if random.random() < 0.5 else (image, mask)


def flip_the_sample(sample):
    return dict(zip(("image", "label"), flip_both(sample["image"], sample["label"]), strict=True))


def flip_with_boxes(image, target):
    return flip_both(image, image)[0], target.copy()


def test_a_step_of_the_users_may_take_its_targets_in_a_dictionary():
    assert read([flip_the_sample, flip_with_boxes]) == ["hflip", "hflip"]


def test_a_container_of_the_users_own_is_opened_if_it_runs_its_steps_in_order():
    opened = Opened(Compose([flip_both, turn_both]), WITH_MASKS)
    assert opened.meanings() == ["hflip", "called"]
    assert opened.mend(drop=["flip_both"]).transforms == [turn_both]
    assert read(PickOne([flip_both, turn_both]), data=WITH_MASKS) == ["called"]


@pytest.mark.parametrize(("recipe", "unchanged"), [("rand-m9-n1", 0.5), ("rand-m9-n2", 0.25)])
def test_timms_randaugment_has_its_own_chance_and_count(recipe, unchanged):
    (step,) = Opened([timm.data.rand_augment_transform(recipe, {})]).steps
    is_same = views(step, 300).abs().amax((1, 2, 3)) < 1e-6
    assert is_same.float().mean() == pytest.approx(unchanged, abs=0.1)


def test_a_step_that_cannot_run_is_not_judged_and_the_rest_goes_on():
    opened = Opened([T.RandomCrop(500), T.FiveCrop(8), T.RandomHorizontalFlip()])
    assert opened.meanings() == ["not-judged", "not-judged", "hflip"]
    assert "larger than" in opened.steps[0].remark


def test_a_crop_that_cuts_patches_is_how_the_user_samples():
    for crop in (T.RandomCrop(32), A.RandomCrop(32, 32), K.RandomCrop((32, 32))):
        (step,) = Opened([crop], stored=(100, 120)).steps
        assert (step.action, step.effects) == ("keep", [])
    assert Opened([T.RandomCrop(32)], stored=(40, 40)).steps[0].is_needed
    assert not Opened([T.Resize(40), T.RandomCrop(32)], stored=(100, 120)).steps[1].is_needed


@pytest.mark.parametrize(
    ("steps", "scale"),
    [
        ([T.RandomResizedCrop(224)], (224, None)),
        ([T.Resize(256), T.RandomCrop(224)], (224, None)),
        ([A.RandomCrop(256, 256)], (None, 256)),
        ([A.SmallestMaxSize(512), A.RandomCrop(128, 128)], (512, 128)),
        ([K.RandomCrop((500, 500)), K.Resize((250, 250))], (500, 250)),
        ([T.RandomHorizontalFlip()], (None, None)),
    ],
)
def test_the_scale_of_training_is_read_from_the_steps(steps, scale):
    assert training_scale(from_object(steps), 1000) == scale


def test_an_argument_that_albumentations_ignores_is_named():
    opened = Opened(A.Compose([A.GaussNoise(var_limit=(1, 2), p=1)]))
    assert "ignores var_limit of GaussNoise" in opened.pipeline.warnings[0]
    assert opened.meanings() == ["noise:0.32"]


def test_grey_images_may_reach_the_pipeline_as_rgb():
    grey = ow.load(PIXELS[..., 0], np.arange(6) % 2)
    pipeline = [T.ColorJitter(0.3, hue=0.1), *NORMALISED]
    assert read(pipeline, data=grey) == ["jitter:0.3:only=brightness", *["preprocessing"] * 2]


def test_a_step_on_signals_is_called():
    signals = ow.load(np.random.default_rng(0).normal(size=(6, 1, 40)), np.arange(6) % 2)
    assert read([darken, ow.transforms.parse("reverse")], data=signals) == ["called", "reverse"]


EXPORTED = [
    "resized-crop:0.35+hflip+rotate:15:p=0.5+jitter:0.25:p=0.5",
    "vflip+rotate:10+scale:0.2+crop:0.125+jitter:0.4+hue:0.1+grey:p=0.2+noise:0.05",
    "hflip+rot90+shear:10:p=0.5+gamma:0.3+cutout:0.25:p=0.5",
    "rot180+invert",
]


@pytest.mark.parametrize("target", ["torchvision", "albumentations", "kornia"])
@pytest.mark.parametrize("spec", EXPORTED)
def test_a_complete_export_is_read_as_what_was_exported(spec, target):
    pipeline = defined(ow.export(spec, to=target, complete=True, size=64).code)
    found = "+".join(step for step in read(pipeline, stored=(100, 100)) if step != "preprocessing")
    # torchvision has no random gamma, so the export defines a class, which is called.
    assert found.replace("rot90+rot180", "rot90").replace("called", "gamma:0.3") == spec


@pytest.mark.parametrize(
    "spec", ["resized-crop:0.35+hflip+jitter:0.25:p=0.5", "vflip+randaugment:9"]
)
def test_timm_code_is_read_as_what_was_exported(spec):
    found = read(defined(ow.export(spec, to="timm", size=48).code))
    assert "+".join(step for step in found if step != "preprocessing") == spec
