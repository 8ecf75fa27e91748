import pytest

import orbitwise as ow
from orbitwise._core.yaml_files import load_yaml


def ladder(rung, count):
    rungs = (f"a{i + 1}: &a{i + 1} {rung.replace('*', f'*a{i}')}" for i in range(count))
    return "\n".join(["a0: &a0 {k: v}", *rungs])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ladder("[*, *, *, *, *, *, *, *, *]", 9), "aliases expand"),
        (ladder("{<<: [*, *, *, *, *, *, *, *, *]}", 9), "aliases expand"),
        (f"a: &a {'x' * 5000}\nb: [{'*a, ' * 100}]", "aliases expand"),
        (ladder("[*]", 150), "nested over"),
        ("[" * 100_000, "nested over"),
        ("a: &a [1, *a]", "inside itself"),
        ("a: 1\nb: *c", "undefined alias 'c' on line 2"),
        ("a: !!python/object/apply:os.getcwd []", "constructor"),
        (f"a: *{'x' * 5000}", "undefined alias"),
        ("a: 2024-13-45", "month"),
    ],
    ids=range(10),
)
def test_a_file_without_bounds_is_refused_in_one_line(text, cause):
    with pytest.raises(ow.Error, match=rf"^my\.yaml .*{cause}") as raised:
        load_yaml(text, "my.yaml")
    assert len(str(raised.value)) < 240


def test_ordinary_aliases_merges_and_tuples_load():
    text = "base: &base {p: 0.5}\nflip: {<<: *base, limit: !!python/tuple [1, 2]}"
    assert load_yaml(text.encode("utf-16"), "")["flip"] == {"p": 0.5, "limit": [1, 2]}
    assert load_yaml("[no, 007]", "", as_text=True) == ["no", "007"]
