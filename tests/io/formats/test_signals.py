import pytest

import orbitwise as ow


def names(data):
    return [data.classes[i] for i in data.y]


SIGNALS = [[0.5, -1.25, 3.5], [1.5, 2.25, 1234.5], [0.1, 0.25, 0.3]]
PLAIN = "1,0.5,-1.25,3.5\n2,1.5,2.25,1234.5\n1,0.1,0.25,0.3\n"
SIGNAL_TABLES = {
    "plain": PLAIN,
    "old UCR": "".join(
        f"  {y:.7e}  " + "  ".join(f"{v:.7e}" for v in x) + "\n"
        for y, x in zip((1, 2, 1), SIGNALS, strict=True)
    ),
    "decimal comma": PLAIN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands": PLAIN.replace("1234.5", '"1,234.5"').replace("-1.25", "(1.25)"),
    "title": "Run 7\nRows:,3\n\nclass,a,b,c\n,mV,mV,mV\n" + PLAIN + "Total,1,2,3\n",
    "wavelengths": "label,400,410,420\n" + PLAIN,
    "pandas": "0,1,2,3\n" + PLAIN,
    "sorted names": "t1,t10,t2,label\n0.5,3.5,-1.25,1\n1.5,1234.5,2.25,2\n0.1,0.3,0.25,1\n",
    "label last": "0.5,-1.25,3.5,1\n1.5,2.25,1234.5,2\n0.1,0.25,0.3,1\n",
    "with ids": "id,t0,t1,t2,target\n7,0.5,-1.25,3.5,1\n8,1.5,2.25,1234.5,2\n9,0.1,0.25,0.3,1\n",
    "utf-16": PLAIN.replace(",", "\t").replace("-", "−").encode("utf-16"),
}


@pytest.mark.parametrize("kind", SIGNAL_TABLES)
def test_signal_tables_agree(save, kind):
    data = ow.load(save("signals.csv", SIGNAL_TABLES[kind]))
    assert (data.x[:, 0].tolist(), names(data)) == (SIGNALS, ["1", "2", "1"])


def test_a_ucr_table_finds_its_test_set(save, tmp_path):
    train = save("Leaf_TRAIN.tsv", PLAIN.replace(",", "\t"))
    save("Leaf_TEST.tsv", "2\t7\t8\t9.5\n")
    for source in (train, tmp_path):
        test = ow.load(source).test
        assert (test.x.tolist(), test.y.tolist()) == ([[[7, 8, 9.5]]], [1])


@pytest.mark.parametrize("cell", ["", "NaN", "inf", "#DIV/0!", "about 2"])
def test_a_bad_value_is_named_or_skipped(save, cli, cell):
    table = save("s.csv", PLAIN.replace("2.25", cell))
    assert cli("cover", table).is_one_error("line 2", "column 3", "--skip-bad")
    assert ow.load(table, skip_bad=True).rows.tolist() == [0, 2]


def test_a_short_first_signal_is_no_title_and_a_label_table_no_signal(save, cli):
    assert cli("inspect", save("l.csv", "a.png,1\nb.png,0\n")).is_one_error("--labels")
    assert cli("cover", save("s.csv", "1,.2\n" + "2,.5,.1,.3,.4\n" * 2)).is_one_error("line 1")


def test_an_ambiguous_number_is_refused(save, cli):
    assert cli("inspect", save("s.csv", "1;1,234;2,500\n2;3,100;4,200\n")).is_one_error("'1,234'")
