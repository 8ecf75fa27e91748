"""Signals and pixels, as archives and pandas write them."""

import numpy as np
import pandas
import pytest

import orbitwise as ow

X = np.random.default_rng(0).normal(size=(10, 6)).round(3)
Y = np.arange(10) % 2
HEAD = "# A toy\n@problemName Toy\n@timeStamps false\n@classLabel true a b\n@data\n"


def joined(values, separator=","):
    return separator.join(map(str, values))


def test_a_ts_file_finds_its_test_set(save, tmp_path):
    rows = [f"{joined(x)}:{'ab'[y]}\n" for x, y in zip(X, Y, strict=True)]
    train = save("Toy_TRAIN.ts", HEAD + "".join(rows))
    save("Toy_TEST.ts", HEAD + rows[1])
    for source in (train, tmp_path):
        data = ow.load(source)
        assert (data.x[:, 0].tolist(), data.y.tolist()) == (X.tolist(), Y.tolist())
        assert (data.classes, data.test.y.tolist()) == (("a", "b"), [1])


@pytest.mark.parametrize(
    "text",
    [
        HEAD + "1,2,3:4,5,6:a\n1,3:4,6:b\n",
        HEAD + "1,2,3:4,5,6:a\n1,3,?:4,6,?:b\n",
        "@timestamps TRUE\r\n@CLASSLABEL true a b\r\n@DATA\r\n"
        + "(2020-01-01 10:00:00,1),(2020-01-01 11:00:00,3):(0,4),(1,5),(2,6):a\r\n" * 2,
        "@classLabel false\n@data\n" + "1,2,3:4,5,6\n" * 2,
    ],
)
def test_ts_channels_lengths_and_stamps(save, text):
    assert ow.load(save("a.ts", text)).x.tolist() == [[[1, 2, 3], [4, 5, 6]]] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEAD + "1,2,3:a\n1,?,3:b\n", "line 7.*missing.*--skip-bad"),
        (HEAD + "1,2:a\n1,2:3,4:b\n", "line 7.*channels"),
        ("const x = 1;\n", "no @data"),
    ],
)
def test_a_bad_ts_file_names_the_cause(save, text, cause):
    with pytest.raises(ow.Error, match=cause):
        ow.load(save("a.ts", text))


RAMPS = [np.linspace(0.5, 8.5, length) for length in (2, 9, 5, 3, 9)]
PADDED = np.array([np.pad(r, (0, 9 - len(r)), constant_values=np.nan) for r in RAMPS])


@pytest.mark.parametrize("kind", ["NaN", "short rows", "array", "list"])
def test_signals_of_unequal_length_are_stretched(save, kind):
    source = {
        "NaN": "".join(f"1\t{joined(x, chr(9))}\n" for x in PADDED).replace("nan", "NaN"),
        "short rows": "".join(f"up,{joined(x)}\n" for x in RAMPS),
        "array": PADDED,
        "list": RAMPS,
    }[kind]
    data = ow.load(save("s.txt", source) if isinstance(source, str) else source)
    np.testing.assert_allclose(data.x[:, 0], [RAMPS[1]] * 5)
    assert "signals of 2 to 9 values, each stretched to 9" in data.notes


def test_test_signals_get_the_training_length():
    for test in ([RAMPS[0], RAMPS[2]], np.linspace(0.5, 8.5, 17)[None]):
        np.testing.assert_allclose(ow.load(RAMPS, test=test).test.x[0, 0], RAMPS[1])
    with pytest.raises(ow.Error, match="shape"):
        ow.load(np.ones((2, 9)), test=np.ones((2, 5)))


@pytest.mark.parametrize("options", [{}, {"header": False}, {"index_label": "No."}, {"sep": "\t"}])
@pytest.mark.parametrize("place", [0, 6])
def test_the_index_that_pandas_writes_is_neither_label_nor_value(save, options, place):
    frame = pandas.DataFrame(X)
    frame.insert(place, "label", Y)
    data = ow.load(save("s.csv", frame.to_csv(**options)))
    assert (data.x[:, 0].tolist(), data.y.tolist()) == (X.tolist(), Y.tolist())


def test_signals_too_large_to_square_are_refused(save, cli):
    table = save("s.csv", "".join(f"{y},{joined(x * 1e200)}\n" for x, y in zip(X, Y, strict=True)))
    assert cli("rank", table).is_one_error("s.csv", "e+200", "Rescale")


PIXELS = np.random.default_rng(0).integers(0, 256, (4, 48))


def pixel_table(head, rows, separator=","):
    body = "".join(f"{i % 2},{joined(row, separator)}\n" for i, row in enumerate(rows))
    return f"label,{joined(head)}\n{body}" if head else body


@pytest.mark.parametrize(
    ("head", "separator", "layout", "shape"),
    [
        ([f"pixel{i}" for i in range(36)], ",", None, (1, 6, 6)),
        ([f"pixel{i}" for i in range(36)], ",", "NHW", (1, 6, 6)),
        ([f"pixel{i}" for i in range(36)], ",", "NL", (1, 36)),
        (["pixels"], " ", None, (1, 6, 6)),
        ([f"{r}x{c}" for r in range(1, 5) for c in range(1, 10)], ",", None, (1, 4, 9)),
        (None, ",", "NHW", (1, 6, 6)),
    ],
)
def test_pixels_in_a_table(save, head, separator, layout, shape):
    table = save("p.csv", pixel_table(head, PIXELS[:, :36], separator))
    data = ow.load(table, layout=layout)
    assert np.array_equal(data.x, PIXELS[:, :36].reshape(4, *shape))
    assert data.y.tolist() == [0, 1, 0, 1]


def test_a_cell_of_pixels_with_a_column_of_splits(save):
    uses = ["Training", "Training", "Training", "PublicTest"]
    rows = [f"{i % 2},{joined(PIXELS[i, :36], ' ')},{use}\n" for i, use in enumerate(uses)]
    data = ow.load(save("p.csv", "emotion,pixels,Usage\n" + "".join(rows)))
    assert (data.x.shape, data.y.tolist(), data.test.y.tolist()) == ((3, 1, 6, 6), [0, 1, 0], [1])


def test_a_folder_with_a_training_table_and_an_unlabelled_one(save, tmp_path):
    head = [f"pixel{i}" for i in range(36)]
    save("train.csv", pixel_table(head, PIXELS[:, :36]))
    save("test.csv", f"{joined(head)}\n{joined(PIXELS[0, :36])}\n")
    test = ow.load(tmp_path).test
    assert (test.x.flatten().tolist(), test.y) == (PIXELS[0, :36].tolist(), None)


def test_rows_that_may_be_images_need_the_layout(save):
    colour = save("c.csv", pixel_table([f"pixel{i}" for i in range(48)], PIXELS))
    stripes = save("s.csv", pixel_table(None, np.tile(PIXELS[:, :6], 6)))
    for table in (colour, stripes):
        with pytest.raises(ow.Error, match="--layout"):
            ow.load(table)
    wanted = PIXELS.reshape(4, 4, 4, 3).transpose(0, 3, 1, 2)
    assert np.array_equal(ow.load(colour, layout="NHWC").x, wanted)


def test_a_ts_file_with_numbers_to_predict(save):
    data = ow.load(save("a.ts", "@targetLabel true\n@data\n1,2:0.5\n3,4:7\n"))
    assert (data.task, data.targets.values.tolist()) == ("regression", [[0.5], [7]])
