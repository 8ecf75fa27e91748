"""Masks as people keep them."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import orbitwise as ow
from orbitwise._io.targets.label_maps import COLOUR, parse_label_map

from exporters import NAMES, cvat_masks, require_masks, save_images, scenes

ITEMS = scenes()
IMAGES, MASKS = np.stack([s.image for s in ITEMS]), np.stack([s.mask for s in ITEMS])
COLOURS = np.array([[0, 0, 0], [0, 0, 128], [128, 0, 0]], np.uint8)
NAMED = ("background", *NAMES)


@pytest.fixture
def folder(save, tmp_path):
    def with_masks(masks, name="masks/{}.png", **options):
        for number, mask in enumerate(masks):
            shape = mask.size[::-1] if isinstance(mask, Image.Image) else mask.shape[-2:]
            noise = np.random.default_rng(number).integers(0, 256, shape, np.uint8)
            save(f"images/p{number:02}.png", noise)
            save(name.format(f"p{number:02}"), mask, **options)
        return tmp_path

    return with_masks


def flags(*data, **options):
    return [guess.flag for guess in ow.inspect(*data, **options).data.assumed]


def paletted(mask, order=(0, 1, 2)):
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[mask])
    image.putpalette(COLOURS[list(order)].ravel().tolist())
    return image


@pytest.mark.parametrize(
    ("encode", "classes"),
    [
        (lambda mask: mask, 3),
        (paletted, 3),
        (lambda mask: paletted(mask, np.roll([0, 1, 2], mask.max())), 3),
        (lambda mask: mask.astype(np.uint16), 3),
        (lambda mask: mask * np.uint8(127), 3),
        (lambda mask: np.stack([mask] * 3), 3),
        (lambda mask: COLOURS[mask].transpose(2, 0, 1), 3),
        (lambda mask: (mask > 0).astype(np.uint8) * 255, 2),
        (lambda mask: mask > 0, 2),
    ],
)
def test_masks_however_they_are_stored(folder, encode, classes):
    data = ow.load(folder(map(encode, MASKS), "masks/{}_mask.png"))
    assert (data.task, len(data.classes)) == ("segmentation", classes)
    np.testing.assert_array_equal(data.targets.values, np.minimum(MASKS, classes - 1))


def test_a_mask_of_another_size_or_of_a_billion_pixels_is_named(folder, save):
    root = folder(MASKS)
    path = save("masks/p02.png", MASKS[2, :, :20])
    with pytest.raises(ow.Error, match=r"p02.*24×20"):
        ow.load(root)
    header = b"IHDR" + struct.pack(">2I5B", 32_000, 32_000, 8, 0, 0, 0, 0)
    content = path.read_bytes()
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(ow.Error, match=r"p02.*1,024,000,000 pixels"):
        ow.load(root)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("img_dir/train/a{n}/{i}.png", "ann_dir/train/a{n}/{i}.png"),
        ("train/{i}.png", "trainannot/{i}.png"),
        ("images/image{i}.png", "masks/mask{i}.png"),
        ("images/c_{i}_leftImg8bit.png", "gtFine/c_{i}_gtFine_labelIds.png"),
        ("images/case{i}/scan.png", "labels/case{i}/scan.png"),
        ("case{i}/image.png", "case{i}/mask.png"),
        ("c{i}/images/c{i}.png", "c{i}/masks/x{i}y.png"),
        ("images/{i}.png", "masks/{i}.npy"),
    ],
)
def test_layouts(save, tmp_path, image, mask):
    for i, scene in enumerate(ITEMS):
        save(image.format(i=i, n=i // 3), scene.image)
        path = save(mask.format(i=i, n=i // 3), b"")
        np.save(path, scene.mask) if path.suffix == ".npy" else save(path, scene.mask)
    task = "segmentation" if "{i}/" in image else None
    require_masks(ow.load(tmp_path, task=task), ITEMS, ("0", "1", "2"))


def test_a_mask_with_a_near_name_is_an_orphan_and_a_second_one_a_double(folder, save):
    root = folder(MASKS)
    for name in ("masks/p01_old.png", "masks/p01_2.png", "masks/p07.png", "masks_v2/p02.png"):
        save(name, MASKS[5])
    data = ow.load(root)
    require_masks(data, ITEMS, ("0", "1", "2"))
    causes = [entry.reason.partition(":")[0] for entry in data.skipped if entry.reason != "a mask"]
    assert causes == ["its image is missing"] * 3 + ["its image has another annotation"]


@pytest.mark.parametrize(
    "name",
    [
        "masks/{c}/{i}.png",
        "masks/{i}_{c}.png",
        "masks_{c}/{i}.png",
        "{c}/{i}.png",
        "images/{i}_{c}.png",
        "masks/{i}/{c}.png",
        "images/{i}_mask_{c}.png",
    ],
)
@pytest.mark.parametrize("on", [1, 255])
def test_a_file_for_each_class(save, tmp_path, name, on):
    items = [scene for scene in ITEMS if scene.things]
    save_images(save, "images", items)
    for scene in items:
        for thing in scene.things:
            save(name.format(c=thing.name, i=scene.name), thing.mask * np.uint8(on))
    require_masks(ow.load(tmp_path), items)


def test_numbered_files_are_parts_of_one_mask(save, tmp_path):
    items = [scene for scene in ITEMS if scene.things]
    save_images(save, "images", items)
    for scene in items:
        for thing, end in zip(scene.things, ("", "_1"), strict=False):
            save(f"masks/{scene.name}_mask{end}.png", thing.mask * np.uint8(255))
    np.testing.assert_array_equal(ow.load(tmp_path).targets.values, [s.mask > 0 for s in items])


@pytest.mark.parametrize("axis", [1, 3])
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("on", [True, np.uint8(255), np.float32(0.9)])
def test_channels_with_or_without_background(axis, first, on):
    stack = np.stack([(label == MASKS) * on for label in range(first, 3)], axis)
    np.testing.assert_array_equal(ow.load(IMAGES, stack).targets.values, MASKS)


def test_the_smaller_of_overlapping_classes_lies_on_top(folder, save, tmp_path):
    stack = np.stack([MASKS == 2, MASKS > 0], 1)
    wanted = np.array([0, 2, 1])[MASKS]
    data = ow.load({"x": IMAGES, "mask": stack, "classes": ["dog", "animal"]})
    assert data.classes == ("background", "dog", "animal")
    np.testing.assert_array_equal(data.targets.values, wanted)
    save_images(save, "images", ITEMS)
    for scene, (first, second) in zip(ITEMS, stack.astype(np.uint8), strict=True):
        save(
            f"masks/{scene.name}.tif", first, save_all=True, append_images=[Image.fromarray(second)]
        )
    np.testing.assert_array_equal(ow.load(tmp_path).targets.values, wanted)


@pytest.mark.parametrize(
    "colours",
    [
        ((0, 0, 0), (255, 255, 255), (255, 0, 0)),
        ((0, 0, 0), (255, 255, 255), (9, 9, 9)),
        ((0, 0, 0), (2, 2, 2), (1, 1, 1)),
        ((255, 255, 255), (0, 0, 0), (224, 224, 192)),
    ],
)
def test_the_label_map_decides_for_white_and_grey(save, colours):
    require_masks(ow.load(cvat_masks(save, ITEMS, colours=colours)), ITEMS)


@pytest.mark.parametrize(
    ("file", "text", "values"),
    [
        ("classes.txt", "0 background\n255 dog\n7 cat", (0, 7, 255)),
        ("_classes.csv", "Pixel Value, Class\n0, background\n1, cat\n2, dog", (0, 1, 2)),
        ("class_names.txt", "cat\ndog", (0, 1, 2)),
        ("labels.txt", "__ignore__\nbackground\ncat\ndog", (0, 1, 2)),
        ("labelmap.txt", "background:0,0,0::\ncat:128,0,0::\ndog:0,128,0::", (0, 1, 2)),
        ("id2label.json", '{"255": "dog", "3": "cat"}', (0, 3, 255)),
    ],
)
def test_label_maps_of_numbers(folder, save, file, text, values):
    save(file, text)
    require_masks(ow.load(folder(np.array(values, np.uint8)[MASKS])), ITEMS)


@pytest.mark.parametrize(
    "text",
    [
        "0 0 9\tzone 1\n255 0 0\tstop sign",
        "zone 1 0 0 9\nstop sign 255 0 0",
        'Classes;;;\r\n\r\nname;r;g;b\r\n"zone 1";0;0;9\r\n;;;\r\nstop sign;255;0;0',
        "name,blue,green,red\nzone 1,9,0,0\nstop sign,0,0,255",
        "0,zone 1,0,0,9\n1,stop sign,255,0,0",
        "zone 1,0,0,9,0\nstop sign,255,0,0,1",
        "zone 1: #000009\nstop sign: #FF0000",
        "zone 1: (0, 0, 9)\nstop sign: (255, 0, 0)",
    ],
)
def test_label_maps_of_colours(text):
    assert parse_label_map(text, "").colours == {
        COLOUR | 9: "zone 1",
        COLOUR | 0xFF0000: "stop sign",
    }


def test_numbers_in_names_and_label_maps_that_cannot_be_right():
    for names in (
        ("zone 1", "zone 2"),
        ("road", "50 km", "building, edifice"),
        ("1", "2"),
        ("a", "b", "9 m"),
    ):
        assert parse_label_map("\n".join(names), "").names == names
    for text, words in (
        ("a:1,2,3\nb:1,2,3", "same colour"),
        ("a:1,2,3\nb:1,2", "cannot tell"),
        ("0,a\nb", "cannot tell"),
    ):
        with pytest.raises(ow.Error, match=words):
            parse_label_map(text, "labelmap.txt")


def test_a_value_that_the_map_lacks_is_a_warning(folder, save):
    save("classes.txt", "0 background\n1 cat")
    assert "The masks hold 2" in ow.inspect(folder(MASKS)).warnings[0]


def numbered(counts):
    masks = np.zeros((len(counts), 60, 60), np.uint16)
    for mask, count in zip(masks, counts, strict=True):
        for number, cell in enumerate(np.random.default_rng(count).permutation(400)[:count], 1):
            mask[cell // 20 * 3 :, cell % 20 * 3 :][:2, :2] = number
    return masks


@pytest.mark.parametrize("counts", [(3, 5, 0, 4, 7), (255, 300, 280)])
def test_masks_that_number_their_objects(folder, counts):
    masks = numbered(counts)
    for data in (folder(masks),), ((masks * 99).astype(np.uint8), masks):
        found = ow.load(*data, samples=2)
        assert found.classes == ("background", "foreground")
        np.testing.assert_array_equal(found.targets.values, masks[found.rows] > 0)
        assert flags(*data) == ["--mask-values numbers"]


def test_the_same_numbers_in_every_mask_are_classes_unless_the_flag_says(folder):
    root = folder(numbered((4, 4, 4)))
    assert (len(ow.load(root).classes), flags(root)) == (5, ["--mask-values instances"])
    assert len(ow.load(root, mask_values="instances").classes) == 2


def test_regions_within_each_other_are_classes():
    rings = np.minimum(*(np.minimum(axis, 15 - axis) // 2 for axis in np.indices((16, 16))))
    masks = np.stack([rings.clip(0, depth) for depth in (1, 2, 3, 2)])
    images = np.random.default_rng(0).integers(0, 256, masks.shape, np.uint8)
    np.testing.assert_array_equal(ow.load(images, masks).targets.values, masks)


@pytest.mark.parametrize("block", [1, 2, 6])
def test_many_class_numbers_stay_classes(folder, block):
    rng = np.random.default_rng(0)
    cells = rng.integers(0, 151, (6, 8, 8)) * (rng.random((6, 8, 8)) < 0.4)
    cells[:, :3] = 3
    masks = cells.repeat(block, 1).repeat(block, 2).astype(np.uint8)
    np.testing.assert_array_equal(ow.load(folder(masks)).targets.values, masks)


def discs():
    y, x = np.indices((64, 64)) + 0.5
    return np.stack(
        [
            (np.hypot(x - 20 - i, y - 24) < 13)
            + 2 * (np.hypot(x - 20 - i, y - 24) >= 13) * (np.hypot(x - 42, y - 36 - i) < 15)
            for i in range(5)
        ]
    )


@pytest.mark.parametrize("blend", ["jpeg", Image.Resampling.BILINEAR, Image.Resampling.LANCZOS])
@pytest.mark.parametrize(
    "values", [(0, 255, 255), (0, 128, 255), ((0, 0, 0), (0, 200, 0), (255, 0, 0))]
)
def test_blended_edges_go_to_the_true_classes(folder, blend, values):
    masks = [Image.fromarray(mask) for mask in np.array(values, np.uint8)[discs()]]
    if blend != "jpeg":
        masks = [mask.resize((90, 90), blend).resize((64, 64), blend) for mask in masks]
    root = folder(masks, "masks/{}.jpg" if blend == "jpeg" else "masks/{}.png")
    data, count = ow.load(root), len(set(values))
    assert len(data.classes) == count
    assert (data.targets.values.numpy() == np.minimum(discs(), count - 1)).mean() > 0.99
    assert "--mask-values distinct" in flags(root)


def test_jpeg_masks_go_to_the_colours_of_their_label_map(folder, save):
    save("labelmap.txt", "background:0,0,0\ncat:60,40,222\nowl:9,99,9\ndog:192,192,128")
    colours = np.array([(0, 0, 0), (60, 40, 222), (192, 192, 128)], np.uint8)
    data = ow.load(folder(map(Image.fromarray, colours[discs()]), "masks/{}.jpg"))
    assert (data.targets.values.numpy() == np.array([0, 1, 3])[discs()]).mean() > 0.99


def test_a_class_that_is_only_an_outline_is_no_blend(folder):
    masks = np.zeros((4, 16, 16), np.uint8)
    masks[:, 3:12, 3:12], masks[:, 4:11, 4:11] = 128, 255
    assert ow.load(folder(masks)).classes == ("0", "128", "255")


def test_masks_that_show_nothing_are_a_warning(folder):
    assert "'0' fills every mask" in ow.inspect(folder(MASKS * 0)).warnings[0]
    assert not ow.inspect(folder(MASKS)).data.warnings
