"""The mended object is the user's own with only the changes, and its code says the same."""

import pickle
import threading

import albumentations as A
import kornia.augmentation as K
import numpy as np
import pytest
import timm.data
import torch
from pipelines import (
    PIXELS,
    WITH_BOXES,
    WITH_MASKS,
    Opened,
    defined,
    give_same_pixels,
    output,
    photos,
)
from torchvision import transforms as T
from torchvision import tv_tensors
from torchvision.transforms import v2

pytestmark = pytest.mark.filterwarnings("ignore")
NORMAL, BICUBIC = (0.5,) * 3, T.InterpolationMode.BICUBIC


def darken(image):
    return image * torch.rand(())


def names(steps):
    return [type(step).__name__ for step in steps]


PIPELINES = {
    "v1": T.Compose(
        [
            T.RandomResizedCrop(48, (0.3, 1), interpolation=BICUBIC),
            T.RandomHorizontalFlip(),
            T.RandomApply([T.RandomRotation(90), T.ColorJitter(0.3)], 0.4),
            T.ToTensor(),
            darken,
            T.Normalize(NORMAL, NORMAL),
        ]
    ),
    "v2": v2.Compose(
        [
            v2.ToImage(),
            v2.Compose([v2.Resize((48, 48)), v2.RandomHorizontalFlip()]),
            v2.RandomChoice([v2.RandomRotation(90), v2.RandomErasing(value="random")], [1, 3]),
            v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
            v2.Normalize(NORMAL, NORMAL),
        ]
    ),
    "timm": timm.data.create_transform(
        48,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        re_prob=0.25,
        interpolation="random",
    ),
    "kornia": K.AugmentationSequential(
        K.Resize((48, 48)),
        K.RandomHorizontalFlip(),
        K.RandomRotation(90),
        K.ColorJitter(0.1),
        K.Normalize(NORMAL, NORMAL),
        same_on_batch=True,
    ),
    "albumentations": A.Compose(
        [
            A.Resize(48, 48),
            A.HorizontalFlip(),
            A.OneOf([A.Rotate(90), A.GaussNoise()]),
            A.Normalize(),
            A.ToTensorV2(),
        ]
    ),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_the_mended_object_and_its_code_differ_by_just_the_changes(name):
    opened = Opened(PIPELINES[name])
    before = dict(zip(opened.steps, opened.meanings(), strict=True))
    flips = [step for step, meaning in before.items() if meaning == "hflip"]
    turns = [step for step, meaning in before.items() if meaning.startswith("rotate:90")]
    mended = opened.mend(drop=flips, weaken=turns, add=["vflip", "crop:4"])
    assert [(c.action, c.done) for c in opened.changes] == [
        (action, True) for action in ("drop", *["weaken"] * len(turns), "add", "add")
    ]
    kept = [m.replace("rotate:90", "rotate:60") for m in before.values() if m != "hflip"]
    assert sorted(Opened(mended).meanings()) == sorted([*kept, "vflip", "crop:0.125"])
    assert output(mended, pixels=photos(1, 70, 90)[0]).shape == (3, 48, 48)
    assert give_same_pixels(defined(opened.code, darken=darken), mended)
    assert give_same_pixels(pickle.loads(pickle.dumps(mended)), mended)
    assert " v2." not in opened.code or name == "v2"


def test_the_options_of_albumentations_compose_stay():
    pipeline = A.Compose(
        [A.HorizontalFlip(), A.Rotate(90)],
        A.BboxParams("coco", label_fields=[]),
        A.KeypointParams("xy", remove_invisible=False),
        additional_targets={"other": "image"},
        strict=True,
        seed=5,
        p=0.9,
    )
    opened = Opened(pipeline, WITH_BOXES)
    mended = opened.mend(drop=["HorizontalFlip"], weaken=["Rotate"], add=["vflip"])
    for each in (mended, defined(opened.code)):
        assert names([each, *each]) == ["Compose", "Rotate", "VerticalFlip"]
        assert (each.p, each.strict, each.seed, each[0].limit) == (0.9, True, 5, (-60, 60))
        assert each.processors["keypoints"].params.remove_invisible is False
        for _ in range(8):
            given = {"bboxes": [[12, 12, 8, 8]], "keypoints": [[3, 4]]}
            found = each(image=PIXELS[0], other=PIXELS[0], **given)
            assert np.array_equal(found["image"], found["other"])
            assert 8 <= found["bboxes"][0][2] <= 12


@pytest.mark.parametrize(
    "choice",
    [
        A.OneOf([A.Rotate(30, p=0.2), A.HorizontalFlip(p=0.6), A.ToGray(p=0.2)], p=0.5),
        A.SomeOf([A.Rotate(30), A.HorizontalFlip(), A.ToGray()], n=2),
        T.RandomChoice([T.RandomRotation(30), T.RandomHorizontalFlip(), T.RandomGrayscale()]),
        v2.RandomChoice(
            [v2.RandomRotation(9), v2.RandomVerticalFlip(), v2.ColorJitter(1)], [1, 2, 3]
        ),
        K.ImageSequential(
            K.RandomRotation(30), K.RandomHorizontalFlip(), K.RandomInvert(), random_apply=1
        ),
    ],
    ids=lambda choice: type(choice).__name__,
)
def test_dropping_one_child_of_a_choice_leaves_the_odds_of_the_others(choice):
    opened = Opened(choice)
    mended = opened.mend(drop=[opened.steps[1]])
    for each in (mended, defined(opened.code)):
        after = Opened(each)
        assert after.chances()[::2] == opened.chances()[::2]
        assert after.meanings()[1] == "preprocessing"
    assert opened.changes[0].new in ("Identity()", "NoOp()", "NoOp(p=0.6)")


def test_a_group_in_a_choice_is_weakened_and_keeps_its_weight():
    opened = Opened(A.Compose([A.OneOf([A.D4(p=0.25), A.Rotate(30, p=0.75)], p=1)]))
    after = Opened(opened.mend(weaken=["D4"]))
    assert (after.meanings(), after.chances()) == (["rot90", "rotate:30:p=0.75"], [0.25, 0.75])


def test_a_weakened_step_keeps_its_other_arguments():
    given = v2.RandomAffine(180, (0.1, 0.1), interpolation=BICUBIC, fill=(9, 200, 9))
    opened = Opened(v2.Compose([given]))
    for each in (opened.mend(weaken=["RandomAffine"]), defined(opened.code)):
        (step,) = each.transforms
        assert (step.degrees, given.degrees) == ([-60, 60], [-180, 180])
        assert (step.translate, step.interpolation, step.fill) == ((0.1, 0.1), BICUBIC, (9, 200, 9))
    assert (
        opened.changes[0].text
        == "in RandomAffine, set degrees=(-60.0, 60.0) in place of (-180.0, 180.0)"
    )


class Shift:
    def __init__(self, pixels):
        self.lock, self.reach = threading.Lock(), 2 * pixels

    def __call__(self, image):
        return image.roll(int(torch.randint(self.reach, ())), -1)


def test_what_cannot_be_written_is_kept_in_the_object_and_named_in_the_code():
    steps = [T.ToTensor(), Shift(3), T.Lambda(lambda image: image**2), T.RandomVerticalFlip()]
    opened = Opened(T.Compose(steps))
    assert give_same_pixels(opened.mend(drop=["RandomVerticalFlip"]), T.Compose(steps[:3]))
    assert "'Shift' cannot be written" in opened.code
    assert "'Lambda' cannot be written" in opened.code
    written = defined(opened.code, your_step_1=steps[1], your_step_2=steps[2])
    assert give_same_pixels(written, T.Compose(steps[:3]))


@pytest.mark.parametrize(
    ("pipeline", "order"),
    [
        (
            T.Compose(
                [T.ToTensor(), T.Normalize(NORMAL, NORMAL), T.RandomApply([T.ColorJitter(0.2)])]
            ),
            ["ToTensor", "ColorJitter", "Normalize"],
        ),
        (
            K.AugmentationSequential(
                K.Normalize(0.5, 0.2), K.RandomVerticalFlip(), K.ColorJitter(0.2)
            ),
            ["ColorJitter", "Normalize", "RandomVerticalFlip"],
        ),
        (
            v2.Compose(
                [
                    v2.ToImage(),
                    v2.ToDtype(torch.float32),
                    v2.ColorJitter(0.2),
                    v2.Normalize([128], [64]),
                ]
            ),
            ["ToImage", "ColorJitter", "ToDtype", "Normalize"],
        ),
        (A.Compose([A.Normalize(), A.ColorJitter()]), ["ColorJitter", "Normalize"]),
    ],
)
def test_a_colour_step_after_normalising_is_moved(pipeline, order):
    opened = Opened(pipeline)
    assert "clips the image" in opened["ColorJitter"].misplaced
    mended = opened.mend()
    assert [(change.step, change.action) for change in opened.changes] == [("ColorJitter", "move")]
    assert [step.name for step in Opened(mended).steps] == order
    assert all(output(mended, seed).min() < -0.2 for seed in range(4))
    kept = Opened(pipeline, keep=["ColorJitter"])
    assert give_same_pixels(kept.mend(), pipeline)


@pytest.mark.parametrize(
    "pipeline",
    [
        T.Compose([T.RandomCrop((24, 30), padding=4), T.ToTensor()]),
        T.Compose([T.RandomResizedCrop((24, 30)), T.ToTensor()]),
        A.Compose([A.RandomCrop(24, 30), A.ToTensorV2()]),
        A.Compose([A.RandomResizedCrop((24, 30)), A.ToTensorV2()]),
        torch.nn.Sequential(K.RandomCrop((24, 30))),
        torch.nn.Sequential(K.RandomResizedCrop((24, 30))),
    ],
)
def test_a_dropped_crop_still_sets_the_size(pipeline):
    opened = Opened(pipeline)
    mended = opened.mend(drop=opened.steps[:1])
    assert np.array_equal(output(mended, 0), output(mended, 1))
    assert output(mended, pixels=photos(1, 70, 90)[0]).shape == (3, 24, 30)


def test_a_step_is_added_where_it_does_what_was_judged():
    opened = Opened(
        v2.Compose(
            [
                v2.Resize(32),
                v2.ToImage(),
                v2.ToDtype(torch.float32, True),
                v2.Normalize(NORMAL, NORMAL),
            ]
        )
    )
    mended = opened.mend(add=["hflip", "cutout:0.1"])
    assert names(mended.transforms) == [
        *("Resize", "RandomHorizontalFlip", "ToImage", "ToDtype", "RandomErasing", "Normalize")
    ]


def test_a_flip_is_left_to_the_user_whose_masks_do_not_pass_through():
    opened = Opened(T.Compose([T.ColorJitter(0.2)]), WITH_MASKS)
    assert names(opened.mend(add=["hflip"]).transforms) == ["ColorJitter"]
    assert not opened.changes[0].done
    assert "not given the targets" in opened.changes[0].text
    assert (
        len(Opened(v2.Compose([v2.ColorJitter(0.2)]), WITH_MASKS).mend(add=["hflip"]).transforms)
        == 2
    )


def test_an_edit_that_would_break_the_pipeline_is_left_to_the_user():
    def flipped_tensor(image):
        return T.ToTensor()(T.RandomHorizontalFlip()(image))

    opened = Opened(T.Compose([flipped_tensor, T.Normalize(NORMAL, NORMAL)]))
    assert len(opened.mend(drop=["flipped_tensor"]).transforms) == 2
    assert not opened.changes[0].done
    assert "Left to you: Normalize would fail" in opened.changes[0].text


def test_a_list_stays_a_list_and_a_single_step_gets_a_container():
    assert names(Opened([T.RandomRotation(9)]).mend(add=["hflip"])) == [
        "RandomRotation",
        "RandomHorizontalFlip",
    ]
    for flip in (v2.RandomVerticalFlip(), A.VerticalFlip(), K.RandomVerticalFlip()):
        opened = Opened(flip)
        assert Opened(opened.mend(add=["hflip"])).meanings() == ["vflip", "hflip"]
        nothing = opened.mend(drop=opened.steps)
        assert all(np.array_equal(output(nothing, 0), output(nothing, seed)) for seed in range(6))


def test_a_replay_compose_goes_on_recording():
    opened = Opened(A.ReplayCompose([A.HorizontalFlip(), A.Rotate(90, p=1)]))
    found = opened.mend(drop=["HorizontalFlip"], weaken=["Rotate"])(image=PIXELS[0])
    assert [(step["limit"], step["applied"]) for step in found["replay"]["transforms"]] == [
        ((-60, 60), True)
    ]


def test_a_crop_of_kornia_that_some_batches_get_is_written_with_its_chance():
    opened = Opened(K.AugmentationSequential(K.RandomCrop((32, 32), 4, p=0.5)))
    opened.mend()
    assert "K.RandomCrop(size=(32, 32), padding=4, p=0.5)" in opened.code


class TwoViews:
    def __init__(self, transform):
        self.transform = transform

    def __call__(self, image):
        return [self.transform(image), self.transform(image)]


def test_the_one_pipeline_in_an_object_of_the_users_is_mended_there():
    given = TwoViews(T.Compose([T.RandomHorizontalFlip(), T.ToTensor()]))
    mended = Opened(given).mend(drop=["RandomHorizontalFlip"])
    assert (type(mended), names(mended.transform.transforms)) == (TwoViews, ["ToTensor"])
    assert len(given.transform.transforms) == 2
