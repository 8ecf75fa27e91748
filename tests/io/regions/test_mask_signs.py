"""Masks that nothing announces, and values that do not mean what they seem to."""

import json

import numpy as np
import pytest
from PIL import Image

import orbitwise as ow

SIDE, COUNT = 32, 4


def squares(*values, ground=0, dtype=np.uint8):
    mask = np.full((SIDE, SIDE), ground, dtype)
    for place, value in enumerate(values):
        top, left = 2 + 15 * (place // 2), 2 + 15 * (place % 2)
        mask[top : top + 12, left : left + 12] = value
    return mask


def coloured(mask, colours):
    return Image.fromarray(np.array(colours, np.uint8)[mask])


@pytest.fixture
def write(save, tmp_path):
    """Each pattern's files are photos, or else the mask that is given or made from the number."""

    def files(*photos, **options):
        rng = np.random.default_rng(0)
        for n in range(COUNT):
            for pattern in photos:
                save(pattern.format(n=n), rng.integers(0, 256, (3, SIDE, SIDE), np.uint8))
            for pattern, mask in options.get("masks", {}).items():
                save(pattern.format(n=n), mask(n) if callable(mask) else mask)
        return tmp_path

    return files


@pytest.fixture
def paired(write):
    return lambda mask, folder="masks": write("images/{n}.jpg", masks={folder + "/{n}.png": mask})


def first(data):
    return data.targets.values[0].numpy()


def flags(data):
    return {getattr(note, "flag", None) for note in data.notes}


@pytest.mark.parametrize("endings", [[".png"], ["-d.bmp"], ["_seg.png", "_parts_1.png"]])
def test_masks_in_class_folders_are_no_images(write, endings):
    masks = {f"{c}/{c}{{n}}{end}": squares(255) for c in ("elm", "oak") for end in endings}
    data = ow.load(write("elm/elm{n}.jpg", "oak/oak{n}.jpg", masks=masks))
    assert (len(data), data.classes) == (2 * COUNT, ("elm", "oak"))
    assert "--task segmentation" in flags(data)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{n}.bmp", "{n}.png"),
        ("case{n}/images/case{n}.png", "case{n}/masks/nucleus{n}.png"),
        ("default/label_1/{n}.png", "ground_truth/label_1/{n}_mask.png"),
    ],
)
def test_masks_in_other_places(write, image, mask):
    data = ow.load(write(image, masks={mask: squares(255)}))
    assert (len(data), first(data).tolist()) == (COUNT, squares(1).tolist())


def test_masks_of_two_folders_are_no_class(write):
    folder = write("before/{n}.png", "after/{n}.png", masks={"change/{n}.png": squares(255)})
    with pytest.raises(ow.Error, match=r"change seems to hold masks.*--labels"):
        ow.load(folder)
    assert ow.load(folder / "after", folder / "change").task == "segmentation"
    assert len(ow.load(folder, label_column="top-folder").classes) == 3


@pytest.mark.parametrize(
    ("file", "text", "masks"),
    [
        ("a/0_atr.txt", "1 # 0 # 0 # sky", {"a/{n}_seg.png": squares(10)}),
        ("tracklet_labels.xml", "<boost_serialization><tracklets>", {}),
    ],
)
def test_formats_without_a_reader_are_no_class_folders(write, save, file, text, masks):
    save(file, text)
    with pytest.raises(ow.Error, match=f"{file}.*does not read"):
        ow.load(write("a/{n}.jpg", masks=masks))


def test_many_images_without_a_mask_are_a_warning(write):
    folder = write("images/bad{n}.jpg", "images/good{n}.jpg", masks={"gt/bad{n}.png": squares(1)})
    assert "Many images have no mask" in ow.inspect(folder).warnings[0]


def test_a_table_that_gives_no_labels_is_named(write, save):
    save("data.csv", "".join(f"{n};{'ab'[n % 2]};{'xy'[n // 2]}\n" for n in range(COUNT)))
    assert "no labels are taken from data.csv" in ow.load(write("images/{n}.jpg")).notes


@pytest.mark.parametrize(
    ("mask", "name"),
    [
        (squares(15), "person"),
        (coloured(squares(1), [(0, 0, 0), (192, 128, 128)]), "person"),
        (coloured(squares(1), [(0, 0, 0), (0, 64, 128)]), "tvmonitor"),
        (coloured(squares(1), [(0, 0, 0), (255, 0, 0)]), "#ff0000"),
        (squares(255), "foreground"),
    ],
)
def test_voc_names_apply_where_its_values_do(paired, mask, name):
    data = ow.load(paired(mask, "SegmentationClass"))
    assert data.classes[first(data)[5, 5]] == name


def test_superviselys_classes(paired, save):
    save("classes.json", json.dumps({"classes": [{"title": "lake", "color": "#00FF10"}]}))
    data = ow.load(paired(coloured(squares(1), [(0, 0, 0), (0, 255, 16)])))
    assert data.classes == ("background", "lake")


@pytest.mark.parametrize(("base", "road"), [(1000, 7), (256, 7 * 256)])
def test_instance_ids_give_their_classes(paired, base, road):
    folder = paired(squares(26 * base, 26 * base + 1, 24 * base + 2, ground=road, dtype=np.uint16))
    assert first(ow.load(folder)).tolist() == squares(26, 26, 24, ground=7).tolist()
    assert len(ow.load(folder, mask_values="distinct").classes) == 4


def test_objects_that_are_numbered_through_the_dataset(paired):
    data = ow.load(paired(lambda n: squares(*range(3 * n + 1, 3 * n + 4))))
    assert first(data).tolist() == squares(1, 1, 1).tolist()


@pytest.mark.parametrize("values", [(1, 2), (4, 9, 10)])
def test_numbers_that_may_be_objects_are_a_guess(paired, values):
    assert "--mask-values instances" in flags(ow.load(paired(squares(*values))))


def test_a_rim_is_a_guess_and_the_flag_removes_it(paired):
    turned = Image.fromarray(squares(2, 0, 0, 1)).rotate(17, Image.Resampling.BILINEAR)
    near_two = (slice(0, 15), slice(0, 15))
    kept, mended = ow.load(paired(turned)), ow.load(paired(turned), mask_values="blended")
    assert "--mask-values blended" in flags(kept)
    assert (first(kept)[near_two] == 1).sum() > 5 * (first(mended)[near_two] == 1).sum()
    assert (first(mended)[16:] == 1).sum() >= 0.9 * (first(kept)[16:, 16:] == 1).sum()
    assert "--mask-values blended" not in flags(ow.load(paired(squares(2, 0, 0, 1))))


def test_colours_that_a_sharp_filter_resized(paired):
    large = coloured(squares(1, 2), [(0, 0, 0), (255, 0, 0), (0, 255, 0)]).resize((75, 71), 0)
    data = ow.load(paired(large.resize((SIDE, SIDE), Image.Resampling.LANCZOS)))
    assert data.classes == ("background", "#00ff00", "#ff0000")


def test_the_fourth_channel_of_a_png(paired):
    stack = np.stack([squares(*255 * row) for row in np.eye(4, dtype=int)])
    data = ow.load(paired(stack), mask_values="channels")
    assert first(data).tolist() == squares(1, 2, 3, 4).tolist()
    ink = np.stack([255 - squares(255)] * 3 + [squares(255)])  # black on clear white
    assert first(ow.load(paired(ink))).tolist() == squares(1).tolist()
