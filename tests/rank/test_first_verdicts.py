import orbitwise as ow

from support import bars


def test_first_verdicts_are_shown_to_a_watcher_and_hold(monkeypatch, capsys):
    monkeypatch.setenv("ORBITWISE_PROGRESS", "1")
    result = ow.rank(bars(), views=2, sweep=False)
    lines = [line.partition("So far: ")[2] for line in capsys.readouterr().err.splitlines()]
    said = dict(each.split() for line in lines if line for each in line[:-1].split(", "))
    assert said["rot90"] == "harms"
    assert said == {spec: result[spec].verdict for spec in said}
